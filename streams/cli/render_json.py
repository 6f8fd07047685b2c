"""Output for programs: JSON Lines in UTF-8, whatever the locale."""

import sys
from collections.abc import Iterable


def print_lines(lines: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    sys.stdout.buffer.flush()


def print_records(records: Iterable[object]) -> None:
    from msgspec import json

    print_lines(map(json.Encoder().encode, records))
