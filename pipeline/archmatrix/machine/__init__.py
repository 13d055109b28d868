"""What this machine's devices and toolchains mean for a matrix."""
