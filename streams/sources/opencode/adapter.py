"""Translates OpenCode's and Kilo's records to events. One adapter reads one stream, in order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from turnfold.schemas.events import Event
from turnfold.schemas.rejection import Rejected
from turnfold.streams.sources.batch import Outcome, Skipped
from turnfold.streams.sources.identity import digest
from turnfold.streams.sources.opencode import shapes
from turnfold.streams.sources.opencode.bodies import Body, body_of, delivery_body, message_body, part_body
from turnfold.streams.sources.opencode.memory import Memory
from turnfold.streams.sources.opencode.shapes import error_of, text_at
from turnfold.streams.sources.opencode.wrappers import BusEvent, unwrap
from turnfold.streams.sources.records import event_of

SOURCE = "opencode"
# The turn goes on during a backoff, and while the runtime waits for the network.
_SIGNAL_OF_STATUS = {"busy": "busy", "retry": "busy", "offline": "busy", "idle": "idle"}


class OpenCodeAdapter:
    def __init__(self, conversation_id: str) -> None:
        """`conversation_id` is for records that name no session."""
        self._default_id = conversation_id
        self._exported_id: str | None = None
        self._memory = Memory()

    def read(self, record: dict[str, Any]) -> Iterable[Outcome] | None:
        """None if the record is not OpenCode's."""
        if "messages" in record and ("info" in record or len(record) == 1):
            return self._read_export(record)
        if "info" in record and "parts" in record:
            return self._read_listed_message(record)
        bus = unwrap(record)
        return [self._read_bus_event(bus)] if bus else None

    def _read_bus_event(self, bus: BusEvent) -> Outcome:
        if bus.type == "server.connected":
            self._memory.note_connection()
        if bus.type not in _HANDLERS:
            return Skipped(bus.type)
        # A copy would move the offsets on a second time.
        if bus.id and self._memory.count(digest(bus.id, bus.cloud_session_id, bus.type, bus.properties)):
            return Skipped("repeat")
        shape, handle = _HANDLERS[bus.type]
        try:
            return handle(self, bus, msgspec.convert(bus.properties, shape)) or Skipped(bus.type)
        except msgspec.ValidationError as error:
            return Rejected("invalid", f"{bus.type}: {error}")
        except Rejected as rejected:
            return rejected

    def _read_listed_message(self, record: Any) -> Iterator[Outcome]:
        """`{info, parts}`: the bus events that would have led to it."""
        try:
            message = msgspec.convert(record, shapes.ListedMessage)
        except msgspec.ValidationError as error:
            yield Rejected("invalid", f"listed message: {error}")
            return
        place = {"sessionID": message.info.session_id or self._exported_id, "messageID": message.info.id}
        yield self._read_bus_event(BusEvent("message.updated", place | {"info": record["info"]}))
        for part in message.parts:
            placed = place | part if isinstance(part, dict) else part
            yield self._read_bus_event(BusEvent("message.part.updated", {"part": placed}))

    def _read_export(self, export: dict[str, Any]) -> Iterator[Outcome]:
        """`{info, messages}`. Null for `messages` announces an export whose messages follow one by one."""
        self._exported_id = text_at(export, "info", "id")
        messages = export["messages"]
        if messages is None:
            return
        if not isinstance(messages, list):
            yield Rejected("invalid", 'an export\'s "messages" must be a list')
            return
        for message in messages:
            yield from self._read_listed_message(message)
        self._exported_id = None
        yield self._read_bus_event(BusEvent("session.updated", {"info": export.get("info") or {}}))

    def _message(self, bus: BusEvent, update: shapes.MessageUpdated) -> Event:
        info = update.info
        session_id = self._session_id(bus, update.session_id or info.session_id)
        session = self._memory.session(session_id)
        parent_id, source_id = info.parent_id, bus.id
        if info.role == "user":
            # An old prompt is sent again whenever its summary changes.
            if (created_at := info.time.created or 0) >= session.prompt_created_at:
                session.prompt_id, session.prompt_created_at = info.id, created_at
        elif parent_id is None:
            # Another recording may supply another parent, so the source's id cannot stand for this body.
            parent_id, source_id = self._memory.parent_of(session_id, info.id), None
        body = message_body(info, parent_id)
        event_id = source_id or self._memory.snapshot_id((session_id, info.id), session_id, body)
        session.landmark = event_id
        return self._event(bus, session_id, event_id, body)

    def _part(self, bus: BusEvent, update: shapes.PartUpdated) -> Event:
        fields = msgspec.convert(update.part, shapes.PartFields)
        session_id = self._session_id(bus, update.session_id or fields.session_id)
        key = session_id, fields.message_id, fields.id
        body = part_body(fields, update.part)
        part = self._memory.part(key)
        part.note_snapshot(fields.text)
        if isinstance(times := update.part.get("time"), dict) and "end" in times:
            self._memory.close_part(key)
        if child_id := text_at(update.part, "state", "metadata", "sessionId"):
            self._memory.session(child_id).is_child |= child_id != session_id
        event_id = bus.id or self._memory.snapshot_id(key, session_id, body)
        self._memory.session(session_id).landmark = event_id
        if part.blind_deltas:
            # An overlapping recording may have admitted this snapshot before those deltas were appended.
            event_id = f"oc-{digest(event_id, part.blind_deltas)}"
        return self._event(bus, session_id, event_id, body)

    def _delta(self, bus: BusEvent, delta: shapes.PartDelta) -> Event | None:
        if delta.part_field != "text" or not delta.delta:
            return None
        session_id = self._session_id(bus, delta.session_id)
        part = self._memory.part((session_id, delta.message_id, delta.part_id))
        body = body_of(
            "delta", message_id=delta.message_id, part_id=delta.part_id, text=delta.delta, offset=part.length
        )
        if part.length is None:
            part.blind_deltas = digest(body, bus.id or (bus.observed_at, part.blind_deltas))
            event_id = f"oc-{part.blind_deltas}"
        else:
            part.length += len(delta.delta.encode())
            event_id = bus.id or f"oc-{digest(body, part.rewrites)}"
        return self._event(bus, session_id, event_id, body)

    def _removed(self, bus: BusEvent, removal: shapes.MessageRemoved) -> Event:
        part_id = removal.part_id if isinstance(removal, shapes.PartRemoved) else None
        body = body_of("removed", message_id=removal.message_id, part_id=part_id)
        return self._event(
            bus, self._session_id(bus, removal.session_id), bus.id or f"oc-{digest(body)}", body
        )

    def _status(self, bus: BusEvent, change: shapes.StatusChanged) -> Event | None:
        signal = _SIGNAL_OF_STATUS.get(change.status.type)
        return self._occurrence(bus, change.session_id, body_of("signal", signal=signal)) if signal else None

    def _idle(self, bus: BusEvent, about: shapes.OfSession) -> Event:
        return self._occurrence(bus, about.session_id, body_of("signal", signal="idle"))

    def _turn_opened(self, bus: BusEvent, about: shapes.OfSession) -> Event:
        return self._occurrence(bus, about.session_id, body_of("signal", signal="busy"))

    def _turn_closed(self, bus: BusEvent, close: shapes.TurnClosed) -> Event:
        body = body_of("signal", signal="turn_closed", reason=close.reason)
        return self._occurrence(bus, close.session_id, body)

    def _failed(self, bus: BusEvent, failure: shapes.SessionFailed) -> Event | None:
        if not (failure.session_id or bus.cloud_session_id):
            return None  # The server's own trouble, such as a plugin that does not load.
        body = body_of("signal", signal="error", error=error_of(failure.error))
        return self._occurrence(bus, failure.session_id, body)

    def _session(self, bus: BusEvent, update: shapes.SessionUpdated) -> Event | None:
        info = update.info
        session_id = self._session_id(bus, update.session_id or info.id)
        session = self._memory.session(session_id)
        session.is_child |= bool(info.parent_id)
        session.landmark = info.time.updated or session.landmark
        revert_id = info.revert.message_id if info.revert else None
        if revert_id == session.revert_id:
            return None
        session.revert_id = revert_id
        return self._occurrence(bus, session_id, body_of("revert", message_id=revert_id))

    def _delivery(self, bus: BusEvent, message: shapes.CloudMessage) -> Event:
        body = delivery_body(message, status=bus.type.rpartition(".")[2])
        return self._occurrence(bus, message.session_id, body)

    def _session_id(self, bus: BusEvent, named: str | None) -> str:
        return named or bus.cloud_session_id or self._default_id

    def _occurrence(self, bus: BusEvent, named: str | None, body: Body) -> Event:
        session_id = self._session_id(bus, named)
        place = self._memory.session(session_id).landmark if bus.observed_at is None else bus.observed_at
        return self._event(
            bus, session_id, bus.id or self._memory.occurrence_id(session_id, place, body), body
        )

    def _event(self, bus: BusEvent, session_id: str, event_id: str, body: Body) -> Event:
        # A delivery names only the cloud's session, and must meet the runtime's echo of its prompt.
        if bus.cloud_session_id and not self._memory.session(session_id).is_child:
            session_id = bus.cloud_session_id
        body.update(conversation_id=session_id, event_id=event_id, observed_at=bus.observed_at, source=SOURCE)
        return event_of(body)


_HANDLERS: dict[str, tuple[type, Callable[[OpenCodeAdapter, BusEvent, Any], Event | None]]] = {
    "message.updated": (shapes.MessageUpdated, OpenCodeAdapter._message),
    "message.part.updated": (shapes.PartUpdated, OpenCodeAdapter._part),
    "message.part.delta": (shapes.PartDelta, OpenCodeAdapter._delta),
    "message.removed": (shapes.MessageRemoved, OpenCodeAdapter._removed),
    "message.part.removed": (shapes.PartRemoved, OpenCodeAdapter._removed),
    "session.status": (shapes.StatusChanged, OpenCodeAdapter._status),
    "session.idle": (shapes.OfSession, OpenCodeAdapter._idle),
    "session.turn.open": (shapes.OfSession, OpenCodeAdapter._turn_opened),
    "session.turn.close": (shapes.TurnClosed, OpenCodeAdapter._turn_closed),
    "session.error": (shapes.SessionFailed, OpenCodeAdapter._failed),
    "session.created": (shapes.SessionUpdated, OpenCodeAdapter._session),
    "session.updated": (shapes.SessionUpdated, OpenCodeAdapter._session),
    "cloud.message.queued": (shapes.CloudMessage, OpenCodeAdapter._delivery),
    "cloud.message.sent": (shapes.CloudMessage, OpenCodeAdapter._delivery),
    "cloud.message.failed": (shapes.CloudMessage, OpenCodeAdapter._delivery),
    "cloud.message.canceled": (shapes.CloudMessage, OpenCodeAdapter._delivery),
}
