"""What is measured, and which way is better."""

from dataclasses import dataclass

Results = dict[str, dict[str, float]]
"""Figures by entrant and key."""


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    more_is_better: bool
    digits: int = 0

    def format(self, value: float, digits: int | None = None) -> str:
        return f"{value:,.{digits or self.digits}f}"


FIGURES = (
    Figure("events_per_s", "events a second", True),
    Figure("events_per_cpu_s", "events a CPU second", True),
    Figure("p50_ms", "median delay, ms", False),
    Figure("p99_ms", "p99 delay, ms", False),
    Figure("restore_s", "restore, s", False, digits=1),
    Figure("peak_mb", "peak memory, MB", False),
)


def leads(results: Results, ours: str) -> dict[str, float]:
    """How many times better `ours` is than the best of the others, at each figure that both have."""
    found = {}
    for figure in FIGURES:
        values = {name: figures[figure.key] for name, figures in results.items() if figure.key in figures}
        if (own := values.pop(ours, None)) and (others := values.values()):
            found[figure.key] = own / max(others) if figure.more_is_better else min(others) / own
    return found
