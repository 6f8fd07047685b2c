import pytest

from tests.streams.history.samples import PR, claim, conversation, printed, states_of, story, turnfold
from tests.workloads import events
from turnfold.schemas.events import DEFAULT_AUTHORITIES
from turnfold.streams import replay

RUNTIME_FIRST = "human,delegated_task,automation,source_control,runtime"


@pytest.fixture
def explain(saved):
    return lambda *options: turnfold("explain", saved(story()), "--conversation", "c1", *options)


def test_each_claim_of_a_subject_has_the_rule_that_decided_it(explain):
    [explanation] = printed(explain("--subject", *PR.values(), "--json"))
    assert [(each["event_id"], each["class"], each["rule"]) for each in explanation["claims"]] == [
        ("e1", "superseded", "time"),
        ("e5", "current", "time"),
        ("e7", "historical", "kind"),
        ("e13", "superseded", "authority"),
    ]
    assert "source_control outranks runtime" in explain("--subject", *PR.values()).stdout


def test_a_subject_is_explained_as_it_stood(explain):
    [explanation] = printed(explain("--subject", *PR.values(), "--as-of", 4, "--json"))
    assert explanation["states"] == ["open"]


def test_a_reply_shows_its_basis_and_what_went_stale(explain):
    [explanation] = printed(explain("--message", "a1", "--json"))
    assert explanation["event_ids"] == ["e2", "e1"]
    assert "pull_request acme/app#7  open → merged" in explain("--message", "a1").stdout
    assert "Nothing changed" in explain("--message", "a2").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--subject", "pull_request", "7"], "its latest subjects: pull_request acme/app#7, check_run 9"),
        (["--message", "u1"], "is a prompt; name one of its replies; its latest replies: a1, a2"),
        (["--message", "a1", "--as-of", 5], "has not ended"),
        ([], "either --subject"),
        (["--message", "a1", "--subject", "a", "b"], "either --subject"),
    ],
)
def test_what_cannot_be_explained_says_why(explain, options, cause):
    result = explain(*options)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


def test_diff_names_the_subjects_that_would_change(saved):
    file = saved(story())
    [difference] = printed(turnfold("diff", file, "--authorities", RUNTIME_FIRST, "--json"), status=1)
    assert (difference["subject"], difference["before"], difference["after"]) == (PR, ["merged"], ["closed"])
    shown = turnfold("diff", file, "--authorities", RUNTIME_FIRST).stdout
    assert "merged (source_control) → closed (runtime)" in shown


def test_the_same_list_changes_nothing(saved):
    result = turnfold("diff", saved(story()), "--authorities", ",".join(DEFAULT_AUTHORITIES))
    assert (result.exit_code, result.output) == (0, "No subject would change.\n")


def test_a_dropped_authority_stops_competing_and_a_new_one_starts(saved):
    other = {"type": "build", "id": "1"}
    file = saved(conversation("c", claim("open", "human"), claim("green", "ci", subject=other)))
    result = turnfold("diff", file, "--authorities", "ci,runtime", "--json")
    assert [(each["before"], each["after"]) for each in printed(result, 1)] == [
        ([], ["green"]),
        (["open"], []),
    ]
    assert "leaves out human, delegated_task" in result.stderr


def test_diff_is_the_difference_of_two_replays(saved):
    stream = events("claims", 3, 40)
    file = saved(next(stream) for _ in range(1500))
    pairs = zip(replay(file), replay(file, authorities=RUNTIME_FIRST.split(",")), strict=True)
    expected = [
        (now["conversation_id"], subject[1], states, states_of(then)[subject])
        for now, then in pairs
        for subject, states in states_of(now).items()
        if states != states_of(then)[subject]
    ]
    found = printed(turnfold("diff", file, "--authorities", RUNTIME_FIRST, "--json"), status=1)
    assert [(d["conversation_id"], d["subject"]["id"], d["before"], d["after"]) for d in found] == expected
