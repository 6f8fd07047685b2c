"""What a turn's steps cost together."""

from msgspec import Struct

from turnfold.tables.row import Row

_COST_UNITS = 10**12
_COST_MAX = 1e18
_LONG_MAX = 2**63 - 1


class Usage(Struct, gc=False):
    """Sums in whole numbers, so that taking a row out again leaves no rounding behind."""

    cost_units: int = 0
    cost_rows: int = 0
    input_sum: int = 0
    input_rows: int = 0
    output_sum: int = 0
    output_rows: int = 0

    def count(self, row: Row, sign: int) -> None:
        """Adds a row with the sign 1, and takes it out with -1."""
        if row.cost is not None and abs(row.cost) < _COST_MAX:
            self.cost_units += sign * round(row.cost * _COST_UNITS)
            self.cost_rows += sign
        if row.input_tokens is not None:
            self.input_sum += sign * row.input_tokens
            self.input_rows += sign
        if row.output_tokens is not None:
            self.output_sum += sign * row.output_tokens
            self.output_rows += sign

    def totals(self) -> tuple[float | None, int | None, int | None]:
        """Cost, input tokens and output tokens. None where no row gave one, or the sum fits no record."""
        return (
            self.cost_units / _COST_UNITS if self.cost_rows else None,
            self.input_sum if self.input_rows and abs(self.input_sum) <= _LONG_MAX else None,
            self.output_sum if self.output_rows and abs(self.output_sum) <= _LONG_MAX else None,
        )
