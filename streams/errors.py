"""Errors that a person can act on."""


class TurnfoldError(Exception):
    """The work cannot go on. The message names the cause and the way out, in one line."""
