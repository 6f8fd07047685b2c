"""Who may read and write which conversations."""

import re
import tomllib
from collections.abc import Sequence
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path

import msgspec
from msgspec import Struct

from turnfold.schemas.events import Claim, Event
from turnfold.schemas.validation import quoted, unknown
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.settings import WorkerSettings
from turnfold.streams.web.problems import Problem

SECRET_CHARACTERS_MIN = 16
_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]+")


class Grant(Struct, frozen=True, forbid_unknown_fields=True):
    """What a caller may do."""

    prefix: str
    write: bool = False
    authority: str | None = None
    """The highest that its claims may have. Without one, it sends no claims."""

    def covers(self, conversation_id: str) -> bool:
        return conversation_id.startswith(self.prefix)

    def require(self, conversation_id: str) -> None:
        if not self.covers(conversation_id):
            raise Problem(403, f"this token is for conversations that start with {quoted(self.prefix)}", "id")

    def may_claim(self, authority: str, authorities: Sequence[str]) -> bool:
        # A token whose own authority has left the list has none.
        return (
            self.authority in authorities
            and authority in authorities[: authorities.index(self.authority) + 1]
        )

    def refusal(self, event: Event, authorities: Sequence[str]) -> str | None:
        """Why this caller may not send the event, if it may not."""
        if not self.covers(event.conversation_id):
            return f'"conversation_id" does not start with {quoted(self.prefix)}, the prefix of this token'
        if isinstance(event, Claim) and not self.may_claim(event.authority, authorities):
            limit = f"goes up to {quoted(self.authority)}" if self.authority else "may send no claims"
            if self.authority and self.authority not in authorities:
                limit = f"has the {unknown('authority', self.authority, authorities)}"
            return f'"authority" is {quoted(event.authority)}, but this token {limit}'
        return None


class _Unlimited(Grant, frozen=True):
    def may_claim(self, authority: str, authorities: Sequence[str]) -> bool:
        return True


EVERYTHING: Grant = _Unlimited(prefix="", write=True)


class _Token(Grant, frozen=True, kw_only=True):
    secret: str
    name: str | None = None


class _TokensFile(Struct, forbid_unknown_fields=True):
    token: list[_Token] = []


class Tokens:
    """Keeps only digests, so the time that a look-up takes says nothing of a secret."""

    def __init__(self, path: Path) -> None:
        self._grants: dict[bytes, Grant] = {}
        for number, token in enumerate(_read(path), 1):
            place = f"{path}: token {quoted(token.name) if token.name else number}"
            if len(token.secret) < SECRET_CHARACTERS_MIN or not _BEARER_TOKEN.fullmatch(token.secret):
                raise TurnfoldError(
                    f"{place} needs a secret of at least {SECRET_CHARACTERS_MIN} letters, digits or "
                    '"._~+/=-"; make one with `openssl rand -hex 32`'
                )
            if self.grant(token.secret):
                raise TurnfoldError(f"{place} has the secret of an earlier one; give each its own")
            self._grants[_digest(token.secret)] = Grant(token.prefix, token.write, token.authority)
        if not self._grants:
            raise TurnfoldError(f"{path} holds no [[token]]; docs/http.md shows one")

    def grant(self, secret: str) -> Grant | None:
        return self._grants.get(_digest(secret))


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


def _read(path: Path) -> list[_Token]:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), _TokensFile).token
    except OSError as error:
        raise TurnfoldError(f"cannot read the tokens file {path}: {error.strerror}") from error
    except msgspec.ValidationError as error:
        raise TurnfoldError(f"{path}: {error}; docs/http.md shows a tokens file") from error
    except ValueError as error:
        raise TurnfoldError(f"{path} is not TOML in UTF-8: {error}") from error


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(settings: WorkerSettings) -> Tokens | None:
    """The worker's tokens, if it has any. Raises unless it is safe to listen where the settings say."""
    if settings.tokens_file:
        return Tokens(settings.tokens_file)
    if not is_loopback(settings.host):
        raise TurnfoldError(
            f"anyone who reaches {settings.host or 'this machine'} could read and write every conversation; "
            "pass --tokens-file (see docs/http.md), or keep --host 127.0.0.1"
        )
    return None
