"""What one conversation's records on one topic must be. Each check hears the replay's records in order.

A record is *due* if its event was committed before the topic's end was taken. One that is not may be
there or not, but if it is there it must be right.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from turnfold.streams.history.verify.records import Differs, Seen, contrast, is_same, lost

_NOT_IN_REPLAY = "the replay makes no such record"


def _check_order(topic: str, seen: Seen[Any], earlier: Iterable[Seen[Any]], after: Seen[Any]) -> None:
    """Call it on a record that does not follow `after`, the one before it."""
    for other in earlier:
        if (other.key, other.record) == (seen.key, seen.record):
            raise Differs(topic, "doubled", seen, f"offset {other.offset} holds it too")
    assert after.record and seen.record
    if seen.record.seq < after.record.seq:
        raise Differs(topic, "reordered", seen, f"it comes after seq {after.record.seq}")


class EveryRecord:
    """`state`, `conflicts` and `provenance` hold each record, in order, until compaction may take it."""

    def __init__(self, topic: str, found: Iterable[Seen[Any]]) -> None:
        self._topic = topic
        self._found: deque[Seen[Any]] = deque()
        self._absent: dict[bytes, Differs] = {}
        """Old enough to be compacted, which excuses each only if its key has a later record."""
        last_seq = 0
        for seen in found:
            if seen.record is None:
                raise Differs(topic, "unexpected", seen, "only an erasure writes a tombstone here")
            if seen.record.seq <= last_seq and self._found:
                _check_order(topic, seen, self._found, self._found[-1])
            self._found.append(seen)
            last_seq = seen.record.seq

    def expect(self, key: bytes, record: Any, is_due: bool, is_old: bool) -> None:
        topic, found = self._topic, self._found
        self._absent.pop(key, None)
        head: Any = found[0] if found else None
        if head and head.record.seq < record.seq:
            raise Differs(topic, "unexpected", head, _NOT_IN_REPLAY)
        if head and head.record.seq == record.seq:
            if head.key == key and is_same(topic, head.record, record):
                found.popleft()
                return
            if head.key != key:
                raise Differs(topic, "wrong", head, f"the replay has the key {key.decode()}")
            # One event can resolve a conflict and open the next.
            if len(found) > 1 and found[1].record == record:
                raise Differs(topic, "reordered", found[1], "it comes after the event's next record")
            if (getattr(record, "status", None), getattr(head.record, "status", None)) != (
                "resolved",
                "opened",
            ):
                raise Differs(topic, "wrong", head, contrast(head.record, record))
        if is_due or head:
            missing = lost(topic, key, record.seq, "the replay makes it, and the topic lacks it")
            if not is_old:
                raise missing
            self._absent[key] = missing

    def finish(self) -> None:
        for missing in self._absent.values():
            raise missing
        for seen in self._found:
            raise Differs(self._topic, "unexpected", seen, _NOT_IN_REPLAY)


class LastValues:
    """`transcript`, `turns` and `conversations` hold some of each key's values, in order, and its last."""

    def __init__(self, topic: str, found: Iterable[Seen[Any]]) -> None:
        self._topic = topic
        self._found: defaultdict[bytes, deque[Seen[Any]]] = defaultdict(deque)
        self._replayed: dict[bytes, tuple[int, bool, bool]] = {}
        """By key, of the replay's last record: its seq, whether it is a tombstone, and whether it is due."""
        self.seqs: set[int] = set()
        last_values: dict[bytes, Any] = {}
        for seen in found:
            if seen.record is not None:
                before = last_values.get(seen.key)
                if before and seen.record.seq <= before.record.seq:
                    _check_order(topic, seen, self._found[seen.key], before)
                last_values[seen.key] = seen
                self.seqs.add(seen.record.seq)
            self._found[seen.key].append(seen)
        self._ends = {key: getattr(values[-1].record, "seq", None) for key, values in self._found.items()}

    def expect(self, key: bytes, record: Any, seq: int, is_due: bool) -> None:
        self._replayed[key] = seq, record is None, is_due
        if not (found := self._found.get(key)):
            return
        head = found[0]
        if head.record is None:
            if record is None:
                found.popleft()
        elif head.record.seq < seq:
            raise Differs(self._topic, "unexpected", head, _NOT_IN_REPLAY)
        elif head.record.seq == seq:
            if not is_same(self._topic, head.record, record):
                raise Differs(self._topic, "wrong", head, contrast(head.record, record))
            found.popleft()

    def finish(self) -> None:
        for found in filter(None, self._found.values()):
            detail = _NOT_IN_REPLAY if found[0].record else "the replay makes no such tombstone"
            raise Differs(self._topic, "unexpected", found[0], detail)
        # A key that changes again after the cut proves nothing: compaction may have taken what came before.
        for key, (seq, is_gone, is_due) in self._replayed.items():
            end = self._ends.get(key)
            if is_due and end != (None if is_gone else seq):
                has = "has no value" if end is None else f"ends at seq {end}"
                made = "removes it" if is_gone else "ends with this record"
                raise lost(self._topic, key, seq, f"the key {has}, and the replay {made}")
