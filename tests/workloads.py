"""Seeded, endless streams of events in turnfold's JSON form, with many conversations open at once."""

import itertools
import json
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

Event = dict[str, Any]

START_MS = 1_790_000_000_000
RESENT_SHARE = 0.02
LATE_CLAIM_SHARE = 0.1
DELTA_CHARACTERS = 8
KIND_WEIGHTS = {"historical_observation": 1, "state_change": 2, "current_state_assertion": 7}
AUTHORITY_WEIGHTS = {"delegated_task": 1, "automation": 1, "runtime": 1, "source_control": 7}
STATES = ("draft", "open", "closed", "merged")


class Script:
    """Makes up the events of one conversation after another, without their envelopes."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        # Made-up words compress about as well as prose does.
        words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randrange(2, 10))) for _ in range(5000)]
        self.corpus = " ".join(rng.choices(words, k=500_000))

    def id(self, prefix: str) -> str:
        return f"{prefix}_{self.rng.getrandbits(104):026x}"

    def text(self, length: int) -> str:
        start = self.rng.randrange(len(self.corpus) - length)
        return self.corpus[start : start + length]

    def weighted(self, weights: dict[str, int]) -> str:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def claim(self) -> Event:
        return {
            "type": "claim",
            "subject": {"type": "pull_request", "id": f"acme/app#{self.rng.randrange(8)}"},
            "kind": self.weighted(KIND_WEIGHTS),
            "authority": self.weighted(AUTHORITY_WEIGHTS),
            "state": self.rng.choice(STATES),
            "text": self.text(self.rng.randrange(40, 200)),
        }

    def claims(self) -> Iterator[Event]:
        for _ in range(self.rng.randrange(20, 180)):
            yield self.claim()

    def session(self) -> Iterator[Event]:
        for _turn in range(self.rng.choice([1, 2, 3, 3, 4, 9])):
            prompt = self.id("msg")
            yield {"type": "message", "message_id": prompt, "role": "user"}
            yield part(prompt, self.id("prt"), "text", text=self.text(200))
            yield {"type": "signal", "signal": "busy"}
            for steps_left in reversed(range(self.rng.choice([1, 2, 4, 4, 6, 12]))):
                yield from self.step(prompt, "tool-calls" if steps_left else "stop")
                if self.rng.random() < 0.3:
                    yield self.claim()
            yield {"type": "signal", "signal": "idle"}

    def step(self, prompt: str, finish: str) -> Iterator[Event]:
        """One reply: streamed text, then a tool call."""
        reply, said, tool = self.id("msg"), self.id("prt"), self.id("prt")
        row = {"type": "message", "message_id": reply, "role": "assistant", "parent_id": prompt}
        yield {**row, "model": "acme/large", "agent": "code"}
        yield part(reply, self.id("prt"), "step-start")
        yield part(reply, said, "text", text="")
        text = self.text(DELTA_CHARACTERS * self.rng.randrange(10, 50))
        for offset in range(0, len(text), DELTA_CHARACTERS):
            piece = text[offset : offset + DELTA_CHARACTERS]
            yield {"type": "delta", "message_id": reply, "part_id": said, "text": piece, "offset": offset}
        yield part(reply, said, "text", text=text)
        for status, size in ("pending", 60), ("running", 300), ("completed", self.rng.randrange(300, 5000)):
            yield part(reply, tool, "tool", status=status, data=f'"{self.text(size)}"')
        yield part(reply, self.id("prt"), "step-finish")
        yield {**row, "finish": finish, "completed_at": START_MS, "output_tokens": len(text) // 4}


def part(message_id: str, part_id: str, part_type: str, **fields: str) -> Event:
    return {"type": "part", "message_id": message_id, "part_id": part_id, "part_type": part_type, **fields}


WORKLOADS: dict[str, Callable[[Script], Iterator[Event]]] = {
    "sessions": Script.session,  # the shape of real traffic: mostly deltas
    "claims": Script.claims,  # nothing but claims about pull requests
}


def events(workload: str, seed: int, open_conversations: int = 2000) -> Iterator[Event]:
    """A few events come twice in a row, and a few claims were observed up to a minute earlier."""
    rng = random.Random(seed)
    script = Script(rng)

    def opened() -> tuple[str, Iterator[Event]]:
        return script.id("ses"), WORKLOADS[workload](script)

    conversations = [opened() for _ in range(open_conversations)]
    for now_ms in itertools.count(START_MS):
        slot = rng.randrange(open_conversations)
        conversation_id, bodies = conversations[slot]
        if (body := next(bodies, None)) is None:
            conversations[slot] = opened()
            continue
        late = body["type"] == "claim" and rng.random() < LATE_CLAIM_SHARE
        observed_at = now_ms - (rng.randrange(60_000) if late else 0)
        event = {
            "conversation_id": conversation_id,
            "event_id": script.id("evt"),
            "observed_at": observed_at,
            **body,
        }
        yield event
        if rng.random() < RESENT_SHARE:
            yield event


def write_jsonl(path: Path, some_events: Iterable[Event]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(event)}\n" for event in some_events)
    return path
