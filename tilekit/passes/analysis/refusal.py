"""How a pass or an analysis declines a fast path."""


class Refusal(Exception):
    """A fast path does not apply. The message completes the sentence "because ..."."""
