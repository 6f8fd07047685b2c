"""Which time an event counts at."""

from turnfold.schemas.events import Event

CLOCK_SKEW_MS_MAX = 5 * 60 * 1000


def time_of(event: Event) -> int:
    """When it was observed, unless that is unknown or too far ahead: a wrong clock must not pin a state."""
    observed_at, admitted_at = event.observed_at, event.admitted_at or 0
    if observed_at is None or observed_at - admitted_at > CLOCK_SKEW_MS_MAX:
        return admitted_at
    return observed_at
