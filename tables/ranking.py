"""How strong a claim's evidence is."""

from collections.abc import Iterable
from hashlib import sha256

from msgspec import json

from turnfold.schemas.events import DEFAULT_AUTHORITIES, Kind

RULES_VERSION = 1
"""Raise this whenever the same log would fold to other records."""

_COMPETING_KINDS: tuple[Kind, ...] = ("state_change", "current_state_assertion")


class Ranking:
    """A deployment's authorities, weakest first."""

    __slots__ = ("authorities", "ranks", "reducer_version")

    def __init__(self, authorities: Iterable[str] = DEFAULT_AUTHORITIES) -> None:
        self.authorities = tuple(authorities)
        self.reducer_version = f"{RULES_VERSION}-{sha256(json.encode(self.authorities)).hexdigest()[:12]}"
        # By kind, then authority. A claim that has no rank does not compete.
        self.ranks: dict[Kind, dict[str, int]] = {"historical_observation": {}}
        for strength, kind in enumerate(_COMPETING_KINDS):
            self.ranks[kind] = {
                authority: level * len(_COMPETING_KINDS) + strength
                for level, authority in enumerate(self.authorities)
            }


def same_authority(rank: int, other: int) -> bool:
    return rank // len(_COMPETING_KINDS) == other // len(_COMPETING_KINDS)
