"""What a reader of a conversation may get wrong."""


class UnknownId(LookupError):
    """The conversation has no such event, subject or reply. The message is one line, for a person."""
