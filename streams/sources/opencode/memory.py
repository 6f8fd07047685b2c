"""What the adapter remembers of a stream: enough for ids, offsets and missing parents.

A derived id must not count from the start of the file, or the recording made after a reconnect would
reuse the ids of the one before it. So each is made from the event's body and from what is near it.
"""

from dataclasses import dataclass

from turnfold.streams.sources.identity import Recent, digest

PartKey = tuple[str, str, str]
"""Session, message, part."""


@dataclass(slots=True)
class Session:
    is_child: bool = False
    prompt_id: str | None = None
    prompt_created_at: float = float("-inf")
    revert_id: str | None = None
    landmark: object = None
    """The latest snapshot, which places a signal that has neither id nor time."""


@dataclass(slots=True)
class OpenPart:
    length: int | None = None
    """Of its text in UTF-8 bytes, while no delta can have been missed."""
    rewrites: int = 0
    """How often its text was cut back, so that offsets came round again."""
    blind_deltas: str | None = None
    """A digest of the deltas that were sent with no offset."""
    connection: int = 0

    def note_snapshot(self, text: str | None) -> None:
        if text:
            length = len(text.encode())
            self.rewrites += self.length is not None and length < self.length
            self.length = length
        elif self.length is None and self.blind_deltas is None:
            self.length = 0


class Memory:
    def __init__(self) -> None:
        self._connection = 0
        self._sessions: Recent[str, Session] = Recent()
        self._parts: Recent[PartKey, OpenPart] = Recent()
        self._parents: Recent[tuple[str, str], str] = Recent()
        self._latest: Recent[tuple[str, ...], tuple[str, str]] = Recent()
        self._counts: Recent[str, int] = Recent()

    def session(self, session_id: str) -> Session:
        if (session := self._sessions.get(session_id)) is None:
            self._sessions.put(session_id, session := Session())
        return session

    def part(self, key: PartKey) -> OpenPart:
        if (part := self._parts.get(key)) is None:
            self._parts.put(key, part := OpenPart(connection=self._connection))
        elif part.connection != self._connection:
            part.connection, part.length = self._connection, None
        return part

    def close_part(self, key: PartKey) -> None:
        self._parts.forget(key)

    def note_connection(self) -> None:
        """The server replays nothing, so every open part may have missed deltas."""
        self._connection += 1

    def parent_of(self, session_id: str, message_id: str) -> str | None:
        """The latest prompt when the reply was first seen: another may be queued before it ends."""
        key = session_id, message_id
        parent_id = self._parents.get(key) or self.session(session_id).prompt_id
        if parent_id:
            self._parents.put(key, parent_id)
        return parent_id

    def count(self, key: str) -> int:
        """How often this was counted before."""
        count = self._counts.get(key) or 0
        self._counts.put(key, count + 1)
        return count

    def occurrence_id(self, *content: object) -> str:
        """A new id each time, for what happens again with the same words."""
        return self._numbered(digest(*content))

    def snapshot_id(self, entity: tuple[str, ...], *content: object) -> str:
        """The same id while a message or part stays the same, and a new one even when it changes back."""
        content_digest = digest(*content)
        latest = self._latest.get(entity)
        if latest is None or latest[0] != content_digest:
            self._latest.put(entity, latest := (content_digest, self._numbered(content_digest)))
        return latest[1]

    def _numbered(self, content_digest: str) -> str:
        count = self.count(content_digest)
        return f"oc-{content_digest}-{count}" if count else f"oc-{content_digest}"
