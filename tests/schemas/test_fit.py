import shlex

from msgspec.structs import replace

from turnfold.schemas.codec import CODECS
from turnfold.schemas.events import Subject
from turnfold.schemas.fit import VALUE_BYTES_MAX
from turnfold.schemas.outputs import DeadLetter, Header, StateChange, TranscriptPart, TranscriptRecord
from turnfold.schemas.validation import EVENT_BYTES_MAX

MIB = 1024 * 1024
LETTER = DeadLetter("c", "e", "v", "invalid", "why", 2, 41, 0, b"c", b"x" * EVENT_BYTES_MAX, ())


def through(topic, record):
    (value,) = CODECS[topic].encode([record])
    assert len(value) <= VALUE_BYTES_MAX
    return CODECS[topic].decode([value])[0]


def part(text, data=None):
    return TranscriptRecord(
        "it's; c", 7, "v", "m", None, TranscriptPart("p", 0, "text", text, None, None, None, data)
    )


def test_an_event_of_8_mib_goes_whole_into_an_output_and_a_dead_letter():
    assert through("transcript", part("x" * EVENT_BYTES_MAX)) == part("x" * EVENT_BYTES_MAX)
    assert through("dead-letters", LETTER) == LETTER


def test_a_part_that_outgrew_a_message_is_cut_between_characters_and_names_its_replay():
    cut = through("transcript", part("€" * 4 * MIB, "small"))
    assert cut.truncated
    assert shlex.split(cut.whole_at) == ["turnfold", "replay", "--conversation", "it's; c", "--as-of", "7"]
    assert (set(cut.part.text), cut.part.data) == ({"€"}, "small")
    assert 3 * len(cut.part.text) > VALUE_BYTES_MAX - 1000


def test_several_long_fields_are_cut_until_the_record_fits():
    cut = through("transcript", part("x" * 12 * MIB, "y" * 11 * MIB))
    assert (cut.truncated, cut.message_id, cut.part.part_id) == (True, "m", "p")


def test_a_long_list_loses_its_last_items():
    states = tuple(f"{number:01000}" for number in range(10_000))
    cut = through("state", StateChange("c", 1, "v", Subject("a", "b"), (), states, "e", "time"))
    assert (cut.truncated, cut.after) == (True, states[: len(cut.after)])
    assert len(cut.after) > 9000


def test_a_dead_letter_that_does_not_fit_names_its_place_in_events():
    cut = through("dead-letters", replace(LETTER, headers=(Header("h", b"y" * MIB),)))
    assert (cut.truncated, cut.whole_at, cut.reason) == (True, "events partition 2 offset 41", "why")
