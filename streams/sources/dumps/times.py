"""Times as databases spell them. They are kept in microseconds, since `created_at` orders by those."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any

from turnfold.schemas.validation import quoted

MICROSECONDS_IN = {"s": 1_000_000, "ms": 1000, "us": 1}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,19})?")
_SPELLED_ZONE = re.compile(
    r"(?<=[0-9]) ?(?:(?:UTC|GMT|Z)|(?:UTC|GMT)?([+-][0-9]{2}(?::?[0-9]{2})?)(?: [A-Z]{2,5})?)$"
)
# As milliseconds, these are a fortnight in January 1970, and years past 5000.
_SECONDS_OF_OUR_TIME = (1_200_000_000, 2_200_000_000)
_TOO_LATE_FOR_MILLISECONDS = 10**14


@dataclass(frozen=True)
class TimeSpelling:
    zone: tzinfo | None = None
    """Of times that name none."""
    unit: str | None = None
    """Of times that are numbers. None is milliseconds, and refuses what is plainly not."""

    def microseconds(self, value: Any) -> int:
        """Raises ValueError."""
        if type(value) is int:
            return self._of_number(value)
        text = str(value).strip()
        if number := _NUMBER.fullmatch(text):
            return self._of_number(Decimal(text) if number[1] else int(text))
        return (self._moment(text) - _EPOCH) // _MICROSECOND

    def _of_number(self, number: int | Decimal) -> int:
        if self.unit is None:
            if _SECONDS_OF_OUR_TIME[0] <= number < _SECONDS_OF_OUR_TIME[1]:
                raise ValueError(
                    f"{number} looks like seconds, not milliseconds; say which with --epoch-unit"
                )
            if number >= _TOO_LATE_FOR_MILLISECONDS:
                raise ValueError(f"{number} is too large for milliseconds; name its unit with --epoch-unit")
        microseconds = int(number * MICROSECONDS_IN[self.unit or "ms"])
        if abs(microseconds) >= 2**63:
            raise ValueError(f"{number} is out of range for a time")
        return microseconds

    def _moment(self, text: str) -> datetime:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _respelled(text)
        if moment.tzinfo:
            return moment
        if self.zone is None:
            raise ValueError(f"{quoted(text)} has no time zone; name it with --timezone, such as UTC")
        moment = moment.replace(tzinfo=self.zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(
                f"{quoted(text)} is ambiguous in {self.zone}, whose clocks changed; add an offset"
            )
        return moment


def _respelled(text: str) -> datetime:
    try:
        return datetime.fromisoformat(_SPELLED_ZONE.sub(lambda zone: zone[1] or "Z", text.upper()))
    except ValueError:
        raise ValueError(
            f"{quoted(text)} is not a time; expected epoch milliseconds, or such as 2026-01-31 14:02:00+00"
        ) from None
