"""Why an input was not admitted."""

from typing import Literal

RejectionCode = Literal["undecodable", "invalid", "too_large", "id_reused", "rule_failed"]


class Rejected(ValueError):
    """One event or record cannot be taken. Report it and go on with the next."""

    def __init__(self, code: RejectionCode, reason: str) -> None:
        super().__init__(code, reason)
        self.code: RejectionCode = code
        self.reason = reason

    def __str__(self) -> str:
        return self.reason
