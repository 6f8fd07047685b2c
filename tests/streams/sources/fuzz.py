"""Fuzzes the readers by hand: `pip install atheris`, then

    python -m tests.streams.sources.fuzz SCRATCH_FOLDER -max_total_time=60

Any input may be rejected, but only by a rejection or a TurnfoldError, and every event must encode.
"""

import json
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["turnfold.streams.sources"]):
    from tests.streams.sources import bus, test_avro, test_dumps, test_github, test_opencode, test_reading
    from tests.streams.sources.files import jsonl
    from tests.streams.sources.fuzzing import read_every_way
    from turnfold.streams.sources import avro  # noqa: F401
    from turnfold.streams.sources.opencode import adapter  # noqa: F401


def seeds():
    rows = [test_dumps.row("a", "2026-03-01 10:00:00+00", body='{"error": {"name": "E"}}', cost=1)]
    texts = [text for text, _ in test_reading.LAYOUTS.values()]
    texts += [jsonl(*record(bus.turn(1))) for record in (list, bus.with_ids, bus.with_times, bus.in_cloud)]
    texts += [jsonl(bus.envelope(1, "cloud.message.failed", {"messageId": "u"}), bus.session(1, "a"))]
    texts += [jsonl(test_github.pull("closed"), test_github.check_run("queued"))]
    texts += [json.dumps(test_opencode.export("x"), indent=1), jsonl(*rows), test_dumps.as_csv(rows)]
    return [*map(str.encode, texts), test_avro.container("a", "b", codec="deflate")]


def main():
    scratch = Path(sys.argv[1])
    (corpus := scratch / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)

    def run(data):
        (scratch / "input").write_bytes(data)
        read_every_way(scratch / "input")

    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={scratch}/", *sys.argv[2:]], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
