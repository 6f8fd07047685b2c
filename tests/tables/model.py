"""The rules once more, as slowly and plainly as docs/rules.md states them. Shares no code with the product.

Events are dicts in their JSON form. Whatever can be derived is derived again for each question.
"""

import hashlib
from collections import defaultdict

AUTHORITIES = ["human", "delegated_task", "automation", "runtime", "source_control"]
KINDS = ["state_change", "current_state_assertion"]
ENVELOPE = {"observed_at", "occurred_at", "source", "admitted_at", "seq", "time", "borrowed"}
FIVE_MINUTES = 300_000
PROGRESS = {None: 0, "pending": 1, "running": 2, "completed": 3, "error": 3}
CLOSES = {"completed": "completed", "error": "failed", "interrupted": "stopped", "superseded": "superseded"}
UPSERTED = [
    "completed_at",
    "finish",
    "error",
    "model",
    "agent",
    "effort",
    "cost",
    "input_tokens",
    "output_tokens",
]


def subject_of(claim):
    return claim["subject"]["type"], claim["subject"]["id"]


def standing(log, authorities):
    """Each subject's current claim, or its conflicting ones."""
    by_subject = defaultdict(list)
    for event in log:
        if event["type"] == "claim" and event["kind"] in KINDS and event["authority"] in authorities:
            by_subject[subject_of(event)].append(event)

    def rank(claim):
        return authorities.index(claim["authority"]), KINDS.index(claim["kind"])

    result = {}
    for subject, claims in sorted(by_subject.items()):
        kept = [c for c in claims if rank(c) == max(map(rank, claims))]
        versions = [c["version"] for c in kept if "version" in c]
        rest = [c for c in kept if "version" not in c or c["version"] == max(versions)]
        winner = max(rest, key=lambda c: (c["time"], c["seq"]))
        if "version" in winner:
            peers = [c for c in rest if "version" in c]
        elif winner["borrowed"]:
            peers = [winner]
        else:
            peers = [
                c for c in rest if "version" not in c and c["time"] == winner["time"] and not c["borrowed"]
            ]
        result[subject] = peers if len({c["state"] for c in peers}) > 1 else [winner]
    return result


def states(log, authorities):
    return {
        subject: sorted({c["state"] for c in claims})
        for subject, claims in standing(log, authorities).items()
    }


def projection_hash(states_by_subject):
    total = 0
    for subject, subject_states in states_by_subject.items():
        digest = hashlib.sha256()
        for text in [*subject, *subject_states]:
            digest.update(len(text.encode()).to_bytes(4, "big"))
            digest.update(text.encode())
        total += int(digest.hexdigest(), 16)
    return f"{total % 2**256:064x}"


class Model:
    def __init__(self, authorities=AUTHORITIES):
        self.authorities = list(authorities)
        self.log = []
        self.rows = {}
        self.parts = defaultdict(dict)
        self.removed = set()
        self.hidden = set()
        self.memory = defaultdict(dict)
        self.activity = []
        self.provenance = {}

    def admit(self, event):
        """Returns admitted, repeat or id_reused."""
        event = {name: value for name, value in event.items() if value is not None}
        for first in self.log:
            if first["event_id"] == event["event_id"]:
                same = all(first.get(name) == event.get(name) for name in {*first, *event} - ENVELOPE)
                return "repeat" if same else "id_reused"
        latest = max((earlier["admitted_at"] for earlier in self.log), default=0)
        admitted_at = event.setdefault("admitted_at", event.get("observed_at", latest))
        event["borrowed"] = "observed_at" not in event or event["observed_at"] > admitted_at + FIVE_MINUTES
        event["time"] = admitted_at if event["borrowed"] else event["observed_at"]
        event["seq"] = len(self.log) + 1
        self.log.append(event)
        if event["type"] == "signal":
            self.on_signal(event)
        elif event["type"] != "claim" and event.get("message_id") not in self.removed:
            getattr(self, f"on_{event['type']}")(event)
        return "admitted"

    def on_message(self, event):
        message_id = event["message_id"]
        is_new = message_id not in self.rows
        row = self.rows.setdefault(message_id, {"role": event["role"], "first": event})
        if row["role"] == "assistant" or not event.get("synthetic"):
            if "native" not in row:
                self.remove_hidden()
                row["native"] = event["seq"]
            if "created_at" in event:
                ahead = "observed_at" in event and event["created_at"] > event["time"] + FIVE_MINUTES
                row.setdefault("created", event["time"] if ahead else event["created_at"])
        if "parent_id" in event:
            row.setdefault("parent_id", event["parent_id"])
        row.update({name: event[name] for name in UPSERTED if name in event})

        turn = self.turn_of(message_id)
        memory = self.memory[turn]
        if is_new and row["role"] == "assistant":
            memory.pop("ending", None)
            if memory.pop("troubled", False):
                memory.pop("stop_requested", None)
                memory.pop("basis", None)
            declared = event.get("basis_watermark", event["seq"])
            basis = ("declared", declared) if declared < event["seq"] else ("inferred", event["seq"] - 1)
            row["basis"] = memory.setdefault("basis", basis)
        if "error" in row and "stopped" not in row:
            row["stopped"] = self.is_stop(turn, row["error"])
            if row["role"] == "assistant":
                memory["troubled"] = True
        if row["role"] == "assistant" and ("error" in row or "completed_at" in row):
            self.provenance.setdefault(message_id, self.provenance_of(message_id))

    def on_delivery(self, event):
        if event["status"] == "canceled":
            self.remove(event["message_id"])
            return
        row = self.rows.setdefault(event["message_id"], {"role": "user", "first": event})
        row["queued_at"] = min(event["time"], row.get("queued_at", event["time"]))
        if "text" in event:
            row.setdefault("delivery", event["text"])
        if event["status"] == "failed":
            self.on_signal({**event, "signal": "error"})

    def on_part(self, event):
        parts, part_id = self.parts[event["message_id"]], event["part_id"]
        old = parts.get(part_id, {})
        if (event["message_id"], part_id) in self.removed or PROGRESS[event.get("status")] < PROGRESS[
            old.get("status")
        ]:
            return
        parts[part_id] = {**event, "text": event.get("text") or old.get("text") or event.get("text")}

    def on_delta(self, event):
        parts, part_id = self.parts[event["message_id"]], event["part_id"]
        part = parts.get(part_id, {"part_id": part_id, "part_type": "text"})
        text = part.get("text") or ""
        length = len(text.encode())
        if (event["message_id"], part_id) not in self.removed and event.get("offset", length) == length:
            parts[part_id] = {**part, "text": text + event["text"]}

    def on_removed(self, event):
        if "part_id" in event:
            self.removed.add((event["message_id"], event["part_id"]))
            self.parts[event["message_id"]].pop(event["part_id"], None)
        else:
            self.remove(event["message_id"])

    def on_revert(self, event):
        native = self.native_order()
        if "message_id" not in event:
            self.hidden = set()
        elif event["message_id"] in native:
            self.hidden = set(native[native.index(event["message_id"]) :])

    def on_signal(self, event):
        if event["signal"] in ("busy", "idle"):
            if not self.activity or event["time"] >= self.activity[-1]["time"]:
                self.activity.append(event)
            return
        turn = self.addressee(event)
        if turn is None:
            return
        memory = self.memory[turn]
        if event["signal"] == "stop_requested":
            memory["stop_requested"] = True
            return
        if event["signal"] == "error":
            ending = "stopped" if self.is_stop(turn, event.get("error")) else "failed"
        else:
            ending = CLOSES[event["reason"]]
        if ending in ("failed", "stopped"):
            memory.update(ending=ending, troubled=True)
        elif self.last_of(turn) is not None:
            memory["ending"] = ending

    def addressee(self, event):
        if "message_id" in event:
            return self.turn_of(event["message_id"]) if event["message_id"] in self.rows else None
        for turn in self.turns():
            if self.outcome(turn) == "running" and self.last_of(turn) is not None:
                return turn
        native = [self.turn_of(message_id) for message_id in self.native_order()]
        return native[-1] if native and self.outcome(native[-1]) in ("running", "incomplete") else None

    def remove(self, message_id):
        if message_id in self.hidden:
            self.remove_hidden()
        self.rows.pop(message_id, None)
        self.removed.add(message_id)

    def remove_hidden(self):
        hidden, self.hidden = self.hidden, set()
        for message_id in hidden:
            self.remove(message_id)

    def is_stop(self, turn, error):
        return (error or {}).get("name") == "MessageAbortedError" or "stop_requested" in self.memory[turn]

    def turn_of(self, message_id):
        at = message_id
        for _ in range(len(self.rows) + 1):
            row = self.rows[at]
            if row["role"] == "user" or row.get("parent_id") not in self.rows or row["parent_id"] == at:
                return at
            at = row["parent_id"]
        return message_id

    def place(self, message_id):
        row = self.rows[message_id]
        place = row.get("created", row["first"]["time"]) if "native" in row else row.get("queued_at")
        return (1, row["first"]["seq"]) if place is None else (0, place, message_id)

    def turns(self):
        return sorted((row for row in self.rows if self.turn_of(row) == row), key=self.place)

    def rows_of(self, turn):
        return [turn, *sorted((row for row in self.rows if row != turn == self.turn_of(row)), key=self.place)]

    def order(self):
        return [row for turn in self.turns() for row in self.rows_of(turn)]

    def native_order(self):
        return [row for row in self.order() if "native" in self.rows[row]]

    def last_of(self, turn):
        steps = [row for row in self.rows_of(turn) if self.rows[row]["role"] == "assistant"]
        return steps[-1] if steps else None

    def row_outcome(self, message_id):
        row = self.rows.get(message_id, {})
        if "error" in row:
            return "stopped" if row["stopped"] else "failed"
        if "completed_at" in row and row.get("finish") != "tool-calls":
            return "failed" if row.get("finish") == "error" else "completed"
        return None

    def outcome(self, turn):
        last, turns = self.last_of(turn), self.turns()
        if decided := self.row_outcome(last) or self.memory[turn].get("ending"):
            return decided
        if last is None and "native" not in self.rows[turn]:
            return "queued"
        if any(self.last_of(later) is not None for later in turns[turns.index(turn) + 1 :]):
            return "superseded"
        idles = [signal["seq"] for signal in self.activity if signal["signal"] == "idle"]
        if last is not None and any(seq > self.rows[last]["first"]["seq"] for seq in idles):
            return "incomplete"
        return "running"

    def busy(self):
        if any(signal["signal"] == "busy" for signal in self.activity):
            return self.activity[-1]["signal"] == "busy"
        return "running" in map(self.outcome, self.turns())

    def attention(self):
        ended = [
            outcome for outcome in map(self.outcome, self.turns()) if outcome not in ("queued", "running")
        ]
        return not self.busy() and not self.hidden and ended[-1:] == ["failed"]

    def retry(self):
        turns = self.turns()
        if self.busy() or self.hidden or not turns or self.outcome(turns[-1]) != "failed":
            return None
        prompt, last = self.rows[turns[-1]], self.last_of(turns[-1])
        if prompt["role"] != "user":
            return None
        return {
            "message_id": turns[-1],
            "resend": "native" not in prompt,
            "revert_to": last if self.row_outcome(last) == "failed" else None,
            **{
                name: prompt.get(name, self.rows.get(last, {}).get(name))
                for name in ("model", "agent", "effort")
            },
        }

    def provenance_of(self, message_id):
        kind, watermark = self.rows[message_id]["basis"]
        seen = [event for event in self.log if event["seq"] <= watermark]
        then, now = states(seen, self.authorities), states(self.log, self.authorities)
        opener = self.rows[self.turn_of(message_id)]
        claims = [claim for claims in standing(seen, self.authorities).values() for claim in claims]
        events = [opener["first"]] * (opener["role"] == "user") + sorted(
            claims, key=lambda claim: claim["seq"]
        )
        return {
            "message_id": message_id,
            "seq": len(self.log),
            "basis": kind,
            "watermark": watermark,
            "projection_hash": projection_hash(then),
            "event_ids": [event["event_id"] for event in events[:100]],
            "event_ids_omitted": len(events[100:]),
            "stale_subjects": [{"type": s[0], "id": s[1]} for s in sorted(now) if now[s] != then.get(s)],
        }

    def is_shown(self, message_id):
        row = self.rows[message_id]
        is_empty = all(
            part["part_type"] in ("step-start", "step-finish") for part in self.parts[message_id].values()
        )
        is_failure = row["role"] == "assistant" and "error" in row and not row["stopped"]
        left_out = is_empty and is_failure and message_id != self.native_order()[-1]
        return message_id not in self.hidden and not left_out

    def shown_row(self, message_id):
        row, parts = self.rows[message_id], list(self.parts[message_id].values())
        if not parts and "delivery" in row and (message_id, "delivery") not in self.removed:
            parts = [{"part_id": "delivery", "part_type": "text", "text": row["delivery"]}]
        names = ["part_id", "part_type", "text", "status", "mime", "url", "data"]
        return {
            "message_id": message_id,
            "turn_id": self.turn_of(message_id),
            "synthetic": "native" not in row,
            "stopped": row.get("stopped", False),
            **{name: row.get(name) for name in ["role", "parent_id", "queued_at", *UPSERTED]},
            "parts": [{name: part.get(name) for name in names} for part in parts],
        }

    def shown_turn(self, turn):
        steps = [self.rows[row] for row in self.rows_of(turn) if self.rows[row]["role"] == "assistant"]
        shown = {"turn_id": turn, "outcome": self.outcome(turn), "steps": len(steps)}
        for name in ("cost", "input_tokens", "output_tokens"):
            values = [step[name] for step in steps if name in step]
            shown[name] = round(sum(values), 9) if values else None
        if shown["outcome"] != "failed":
            shown["error"] = None
        elif steps and "error" in steps[-1]:
            shown["error"] = steps[-1]["error"]
        return shown

    def classes(self):
        classes = {
            event["event_id"]: "superseded" if event["kind"] == "current_state_assertion" else "historical"
            for event in self.log
            if event["type"] == "claim"
        }
        for claims in standing(self.log, self.authorities).values():
            classes |= {
                claim["event_id"]: "current" if len(claims) == 1 else "conflicting" for claim in claims
            }
        return classes

    def snapshot(self):
        now = states(self.log, self.authorities)
        return {
            "watermark": len(self.log),
            "projection_hash": projection_hash(now),
            "busy": self.busy(),
            "attention": self.attention(),
            "open_conflicts": sum(len(subject_states) > 1 for subject_states in now.values()),
            "subjects": [
                {
                    "type": subject[0],
                    "id": subject[1],
                    "status": "current" if len(claims) == 1 else "conflicting",
                    "states": now[subject],
                    "event_ids": [claim["event_id"] for claim in claims],
                }
                for subject, claims in standing(self.log, self.authorities).items()
            ],
            "claims": [{"event_id": event_id, "class": name} for event_id, name in self.classes().items()],
            "transcript": [self.shown_row(row) for row in self.order() if self.is_shown(row)],
            "turns": [self.shown_turn(turn) for turn in self.turns() if turn not in self.hidden],
            "retry": self.retry(),
            "provenance": list(self.provenance.values()),
        }

    def context(self):
        """With no input: ("message", id) and ("claim", id), in order."""
        turns = []
        for turn in self.turns():
            if rows := [
                row for row in self.rows_of(turn) if "native" in self.rows[row] and self.is_shown(row)
            ]:
                opened = self.rows[turn].get("native") or min(self.rows[row]["native"] for row in rows)
                turns.append((opened, [("message", row) for row in rows]))
        first, classes = [], self.classes()
        for event in self.log:
            if classes.get(event["event_id"], "superseded") != "superseded":
                before = [entries for opened, entries in turns if opened < event["seq"]]
                (before[-1] if before else first).append(("claim", event["event_id"]))
        return first + [entry for _, entries in turns for entry in entries]
