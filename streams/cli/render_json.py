"""Output for programs."""

import sys
from collections.abc import Iterable


def print_lines(lines: Iterable[bytes]) -> int:
    """Writes JSON Lines as UTF-8, whatever the locale. Returns how many."""
    count, output = 0, sys.stdout.buffer
    for count, line in enumerate(lines, 1):  # noqa: B007
        output.write(line + b"\n")
    output.flush()
    return count
