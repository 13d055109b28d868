"""What every build is made with, whatever compiles it: its job, its inputs and its artifact."""
