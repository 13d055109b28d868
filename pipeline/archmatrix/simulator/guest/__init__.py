"""What runs in the tests' own Python. It is copied there, and imports nothing else of ours."""

NAME = "archmatrix_simulator"
"""Under which the tests' Python imports this package."""
