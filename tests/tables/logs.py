"""Random logs over very few ids and times, so that everything collides."""

IDS = ["a", "a\0", "ab", "b", "é", ""]
TIMES = [-1, 0, 1, 2, 3, 300_002]
ERRORS = [{"name": "APIError", "message": "overloaded"}, {"name": "MessageAbortedError", "message": None}]
TYPES = ["claim", "message", "part", "delta", "removed", "delivery", "signal", "revert"]
MIXES = [
    [3, 8, 3, 3, 1, 2, 4, 1],
    [1, 0, 0, 0, 0, 0, 0, 0],
    [6, 4, 0, 0, 0, 0, 1, 0],
    [0, 10, 1, 0, 1, 1, 0, 2],
    [0, 6, 0, 0, 0, 2, 8, 0],
    [0, 3, 4, 6, 1, 1, 1, 1],
]


def random_log(rng, length_max=40):
    """Events in their JSON form, some of them repeated and some with a reused id."""
    writer = Writer(rng)
    mix = rng.choice(MIXES)
    log = [writer.event(number, rng.choices(TYPES, mix)[0]) for number in range(rng.randint(1, length_max))]
    log += [{**event, "source": "again"} for event in rng.choices(log, k=2)]
    log.append(writer.event(0, rng.choice(TYPES)))
    rng.shuffle(log)
    return log


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.ids = rng.sample(IDS, rng.randint(2, len(IDS)))
        self.times = rng.sample(TIMES, rng.randint(1, len(TIMES)))
        self.density = rng.choice([0.15, 0.3, 0.6])
        self.authorities = rng.choice([["runtime"], ["runtime", "runtime", "human", "source_control"]])

    def pick(self, *values):
        return self.rng.choice(values)

    def maybe(self, *values, chance=None):
        return self.rng.choice(values) if self.rng.random() < (chance or self.density) else None

    def event(self, number, event_type):
        return {
            "conversation_id": "c",
            "event_id": f"e{number}",
            "type": event_type,
            "observed_at": self.maybe(*self.times, chance=0.8),
            "admitted_at": self.maybe(*self.times),
            **getattr(self, event_type)(),
        }

    def claim(self):
        return {
            "kind": self.pick("historical_observation", "state_change", *["current_state_assertion"] * 5),
            "authority": self.pick(*self.authorities),
            "subject": self.pick(*[{"type": "a", "id": "bc"}] * 3, {"type": "ab", "id": "c"}),
            "state": self.pick("open", "closed", "é"),
            "version": self.maybe(0, 1, 1, 2),
            "text": self.maybe("news"),
        }

    def message(self):
        return {
            "message_id": self.pick(*self.ids),
            "role": self.pick("user", "assistant", "assistant"),
            "parent_id": self.maybe(*self.ids, chance=0.7),
            "created_at": self.maybe(*self.times, chance=0.5),
            "completed_at": self.maybe(0, 7),
            "finish": self.maybe("stop", "tool-calls", "error"),
            "error": self.maybe(*ERRORS, ERRORS[0], chance=self.density / 2),
            "model": self.maybe("x/y", "x/z"),
            "agent": self.maybe("code", "plan"),
            "effort": self.maybe("low", "high"),
            "synthetic": self.maybe(True, True, False),
            "basis_watermark": self.maybe(*range(12)),
            "cost": self.maybe(0.0, 0.1, 0.2),
            "input_tokens": self.maybe(0, 5),
            "output_tokens": self.maybe(1, 2),
        }

    def part(self):
        return {
            "message_id": self.pick(*self.ids),
            "part_id": self.pick("p", "p", "delivery"),
            "part_type": self.pick("text", "step-start", "step-finish", "file"),
            "text": self.pick(None, "", "é", "x"),
            "status": self.maybe("pending", "running", "completed", "error"),
            "url": self.maybe("file:1", "file:2"),
            "data": self.maybe("1", "2"),
        }

    def delta(self):
        return {
            "message_id": self.pick(*self.ids[:2]),
            "part_id": self.pick("p", "p", "delivery"),
            "text": self.pick("", "é", "y", "z"),
            "offset": self.maybe(0, 1, 2, 3),
        }

    def removed(self):
        return {"message_id": self.pick(*self.ids), "part_id": self.pick(None, None, "p", "delivery")}

    def delivery(self):
        return {
            "message_id": self.pick(*self.ids),
            "status": self.pick("queued", "queued", "sent", "failed", "failed", "canceled"),
            "text": self.pick(None, "go", "stop"),
            "error": self.maybe(*ERRORS),
        }

    def signal(self):
        return {
            "signal": self.pick("busy", "idle", "idle", "error", "stop_requested", "turn_closed"),
            "message_id": self.maybe(*self.ids),
            "error": self.maybe(*ERRORS),
            "reason": self.pick("completed", "error", "interrupted", "superseded"),
        }

    def revert(self):
        return {"message_id": self.maybe(*self.ids, chance=0.75)}
