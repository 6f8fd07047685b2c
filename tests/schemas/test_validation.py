import pytest
from msgspec.structs import replace

from tests.schemas.samples import CLAIM, DELTA, MESSAGE
from turnfold.schemas.events import DEFAULT_AUTHORITIES, Attachment, Claim, Removed, Revert, Signal, Subject
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import same_body, validate

LONGEST = "😀" * 256
WITH_ID = {
    "conversation_id": lambda text: replace(DELTA, conversation_id=text),
    "event_id": lambda text: replace(CLAIM, event_id=text),
    "message_id": lambda text: replace(DELTA, message_id=text),
    "part_id": lambda text: replace(DELTA, part_id=text),
    "parent_id": lambda text: replace(MESSAGE, parent_id=text),
    "subject.type": lambda text: replace(CLAIM, subject=Subject(text, "")),
    "subject.id": lambda text: replace(CLAIM, subject=Subject("", text)),
    "state": lambda text: replace(CLAIM, state=text),
    "attachments[0].id": lambda text: replace(CLAIM, attachments=[Attachment(text, "", "")]),
}


def fault(event, authorities=DEFAULT_AUTHORITIES):
    try:
        validate(event, authorities)
    except Rejected as rejected:
        assert rejected.code == "invalid"
        return rejected.reason


@pytest.mark.parametrize("field", WITH_ID)
def test_an_id_may_have_1_kib_of_utf_8_and_no_more(field):
    assert fault(WITH_ID[field](LONGEST)) is None
    assert fault(WITH_ID[field]("x" * 1024)) is None
    assert fault(WITH_ID[field](LONGEST + "x")).startswith(f'"{field}" is 1,025 bytes')


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (replace(DELTA, conversation_id=""), '"conversation_id" is empty'),
        (replace(MESSAGE, event_id=""), '"event_id" is empty'),
        (replace(CLAIM, subject=None), 'a state_change needs a "subject"'),
        (replace(CLAIM, state=None), 'a state_change needs a "state"'),
        (replace(MESSAGE, cost=float("nan")), '"cost" is nan; expected a finite number'),
        (replace(MESSAGE, cost=float("-inf")), '"cost" is -inf; expected a finite number'),
        (Signal("c", "e", "turn_closed"), 'a turn_closed signal needs a "reason"'),
        (Claim("c", "e", "historical_observation", "human"), None),
        (Signal("c", "e", "error"), None),
    ],
)
def test_an_event_needs_what_its_type_asks_for(event, reason):
    assert fault(event) == reason


def test_authorities_are_the_deployments_own():
    assert fault(CLAIM, ["human", "ci"]) == 'unknown authority "runtime"; expected one of human, ci'
    assert fault(replace(CLAIM, authority="anyone"), None) is None


def test_a_repeat_may_differ_in_its_envelope_but_not_in_its_body():
    assert same_body(DELTA, replace(DELTA, observed_at=1, source="redelivery", seq=4, admitted_at=2))
    assert not same_body(DELTA, replace(DELTA, offset=None))
    assert not same_body(Revert("c", "e", "m"), Removed("c", "e", "m"))
