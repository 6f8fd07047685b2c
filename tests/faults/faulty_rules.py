"""As a worker's `--app`, it gives the rules a bug: they raise after applying an event whose id says so."""

from turnfold.tables.conversation import Conversation

admit = Conversation.admit


def admit_and_raise(conversation, event, changes=None):
    admitted = admit(conversation, event, changes)
    if event.event_id.startswith("bug"):
        raise ZeroDivisionError
    return admitted


Conversation.admit = admit_and_raise
