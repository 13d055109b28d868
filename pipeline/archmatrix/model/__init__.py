"""The values that every layer shares: backends, targets, versions and errors."""
