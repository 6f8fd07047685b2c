"""The files that a model gets with its context."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

AttachmentMode = Literal["direct", "helper", "unsupported"]
"""The model reads files itself, a helper fetches them by id, or neither."""

ATTACHMENT_COUNT = 4


class ContextAttachment(Struct, frozen=True):
    id: str
    mime: str | None
    url: str | None
    """Only in `direct` mode."""
    seq: int
    """The event that brought it."""


def prepare_attachments(
    candidates: Iterable[ContextAttachment], mode: AttachmentMode, count: int
) -> tuple[list[ContextAttachment], str | None]:
    """The newest `count`, oldest first, and a notice if the model cannot have them."""
    distinct: dict[tuple[str, str | None], ContextAttachment] = {}
    for attachment in sorted(candidates, key=lambda candidate: candidate.seq)[::-1]:
        if len(distinct) >= count:
            break
        distinct.setdefault((attachment.id, attachment.url), attachment)
    newest = list(reversed(distinct.values()))
    if mode == "direct" or not newest:
        return newest, None
    if mode == "helper":
        return [replace(attachment, url=None) for attachment in newest], None
    files = "1 attachment" if len(newest) == 1 else f"{len(newest)} attachments"
    return [], f"This conversation has {files} that this model cannot read."
