"""What runs in setup.py's own process."""
