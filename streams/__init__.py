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
    from turnfold.streams.engine.agents import app as app
    from turnfold.streams.errors import TurnfoldError as TurnfoldError
    from turnfold.streams.history.replay import replay as replay
    from turnfold.streams.settings import Settings as Settings

_NAMES = {
    "schemas.events": "Attachment Claim Delivery Delta Error Event Message Part Removed Revert Signal Subject",
    "schemas.rejection": "Rejected",
    "streams.engine.agents": "app",
    "streams.errors": "TurnfoldError",
    "streams.history.replay": "replay",
    "streams.settings": "Settings",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __dir__() -> list[str]:
    return sorted(_MODULES)


if not TYPE_CHECKING:  # So that a type checker still refuses an unknown name.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"turnfold.{_MODULES[name]}"), name)
