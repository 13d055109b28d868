"""A test session: where it can run, its suites, and its coverage."""
