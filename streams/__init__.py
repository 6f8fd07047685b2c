"""How events move, and turnfold's Python API. A name's module is imported when the name is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnfold.schemas.events import (
        Attachment as Attachment,
        Claim as Claim,
        Delivery as Delivery,
        Delta as Delta,
        Error as Error,
        Event as Event,
        Message as Message,
        Part as Part,
        Removed as Removed,
        Revert as Revert,
        Signal as Signal,
        Subject as Subject,
    )
    from turnfold.schemas.rejection import Rejected as Rejected
    from turnfold.streams.client.aio import AsyncConsumer as AsyncConsumer, AsyncProducer as AsyncProducer
    from turnfold.streams.client.consumer import (
        CONFLICTS as CONFLICTS,
        CONVERSATIONS as CONVERSATIONS,
        DEAD_LETTERS as DEAD_LETTERS,
        EVENTS as EVENTS,
        LOG as LOG,
        PROVENANCE as PROVENANCE,
        STATE as STATE,
        TRANSCRIPT as TRANSCRIPT,
        TURNS as TURNS,
        Consumer as Consumer,
        GenerationChanged as GenerationChanged,
    )
    from turnfold.streams.client.decoder import (
        TeamRecord as TeamRecord,
        Tombstone as Tombstone,
        Unreadable as Unreadable,
    )
    from turnfold.streams.client.http import AsyncClient as AsyncClient, Client as Client
    from turnfold.streams.client.http_answers import Receipt as Receipt, Snapshot as Snapshot
    from turnfold.streams.client.http_calls import ApiError as ApiError
    from turnfold.streams.client.outbox import NotDelivered as NotDelivered
    from turnfold.streams.client.producer import Placed as Placed, Producer as Producer
    from turnfold.streams.engine.agents import app as app
    from turnfold.streams.errors import TurnfoldError as TurnfoldError
    from turnfold.streams.history.replay import replay as replay
    from turnfold.streams.settings import Settings as Settings

_NAMES = {
    "schemas.events": "Event Claim Message Part Delta Removed Delivery Signal Revert "
    "Attachment Error Subject",
    "schemas.rejection": "Rejected",
    "streams.client.aio": "AsyncConsumer AsyncProducer",
    "streams.client.consumer": "Consumer GenerationChanged "
    "EVENTS LOG STATE CONFLICTS PROVENANCE TRANSCRIPT TURNS CONVERSATIONS DEAD_LETTERS",
    "streams.client.decoder": "TeamRecord Tombstone Unreadable",
    "streams.client.http": "Client AsyncClient",
    "streams.client.http_answers": "Receipt Snapshot",
    "streams.client.http_calls": "ApiError",
    "streams.client.outbox": "NotDelivered",
    "streams.client.producer": "Placed Producer",
    "streams.engine.agents": "app",
    "streams.errors": "TurnfoldError",
    "streams.history.replay": "replay",
    "streams.settings": "Settings",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __dir__() -> list[str]:
    return sorted(_MODULES)


if not TYPE_CHECKING:  # So that a type checker still refuses an unknown name.
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"turnfold.{_MODULES[name]}"), name)
