import pytest

from tests.tables.script import BUILD, PR, Fold, answer, asserted, changed, observed, prompt, step
from turnfold.schemas.events import Subject
from turnfold.tables.errors import UnknownId
from turnfold.tables.explanation import StaleSubject, explain_reply, explain_subject


def verdicts(*claims):
    conversation = Fold(*claims, authorities=["human", "runtime"]).conversation
    return [(claim.claim_class, claim.rule) for claim in explain_subject(conversation, Subject(**PR)).claims]


def test_each_claim_names_the_rule_that_it_lost_on():
    assert verdicts(
        observed("seen", subject=PR),
        asserted("a", at=9, by="automation"),
        asserted("a", at=9, by="human"),
        changed("a", at=9),
        asserted("a", at=9, version=1),
        asserted("a", at=1, version=2),
        asserted("b", at=5),
        asserted("b", at=5),
    ) == [
        ("historical", "observation"),
        ("superseded", "unlisted_authority"),
        ("superseded", "authority"),
        ("historical", "kind"),
        ("superseded", "version"),
        ("superseded", "time"),
        ("superseded", "admission"),
        ("current", "admission"),
    ]


def test_a_standing_claim_names_what_it_won_or_tied_on():
    assert verdicts(asserted("a")) == [("current", "unopposed")]
    assert verdicts(asserted("a"), changed("b"))[0] == ("current", "kind")
    assert verdicts(asserted("a", version=1), asserted("b", version=1)) == [("conflicting", "version")] * 2


def test_a_reply_shows_its_whole_basis_and_what_changed_by_its_end():
    claims = [asserted("open", subject={"type": "issue", "id": str(number)}) for number in range(120)]
    fold = Fold(*claims, asserted("open"), prompt("u"), step("a", "u"), asserted("merged"))
    fold.add(asserted("red", subject=BUILD), answer("a", "u"), asserted("green", subject=BUILD))
    reply = explain_reply(fold.conversation, "a")
    assert (len(reply.event_ids), reply.prompt_event_id, reply.claims[-1].state) == (122, "e122", "open")
    assert reply.stale == [
        StaleSubject(Subject(**BUILD), (), ("red",)),
        StaleSubject(Subject(**PR), ("open",), ("merged",)),
    ]


@pytest.mark.parametrize(
    ("message_id", "cause"), [("x", "no reply 'x'"), ("u", "is a prompt"), ("a", "not ended")]
)
def test_a_message_with_no_provenance_says_why(message_id, cause):
    with pytest.raises(UnknownId, match=cause):
        explain_reply(Fold(prompt("u"), step("a", "u")).conversation, message_id)


def test_an_unknown_subject_is_named():
    with pytest.raises(UnknownId, match="no claim about 'build' 'main'"):
        explain_subject(Fold(asserted("open")).conversation, Subject(**BUILD))
