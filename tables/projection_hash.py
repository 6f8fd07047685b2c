"""The projection hash: a sum of one digest for each subject, so that a change costs one subtraction."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256

from turnfold.schemas.events import Subject
from turnfold.tables.contest import Standing

_MASK = 2**256 - 1


def digest_of(fields: Iterable[str]) -> int:
    """SHA-256 over each field's UTF-8, preceded by its length in four big-endian bytes."""
    message = b"".join([len(field).to_bytes(4) + field for field in map(str.encode, fields)])
    return int.from_bytes(sha256(message).digest())


# A digest is wanted when its state comes and again when it goes, by summaries and by provenance.
@lru_cache(maxsize=2048)
def current_digest(subject: Subject, state: str) -> int:
    return digest_of((subject.type, subject.id, state))


def standing_digest(standing: Standing | None) -> int:
    if standing is None:
        return 0
    if standing.conflict is None:
        return current_digest(standing.subject, standing.winner.state)
    return digest_of((standing.subject.type, standing.subject.id, *standing.states()))


def hash_text(total: int) -> str:
    return (total & _MASK).to_bytes(32).hex()


EMPTY_HASH = hash_text(0)
