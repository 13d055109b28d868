"""The simulator's one error."""


class NotSimulated(Exception):
    """Something can't be simulated. The message names it, and is shown as the reason."""
