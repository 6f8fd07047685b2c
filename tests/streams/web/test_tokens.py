import pytest

from tests.docs import snippets
from turnfold.schemas.events import DEFAULT_AUTHORITIES, Claim
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.settings import WorkerSettings
from turnfold.streams.web.tokens import Grant, check_exposure

SECRET = "0123456789abcdef0123"
TOKEN = f'[[token]]\nsecret = "{SECRET}"\nprefix = "a/"\n'


def tokens_of(tmp_path, content, host="0.0.0.0"):
    (tmp_path / "tokens.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return check_exposure(WorkerSettings(host=host, tokens_file=tmp_path / "tokens.toml"))


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.8.8", "::1", "localhost"])
def test_loopback_needs_no_tokens(host):
    assert check_exposure(WorkerSettings(host=host)) is None


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_any_other_address_does(host):
    with pytest.raises(TurnfoldError, match="--tokens-file"):
        check_exposure(WorkerSettings(host=host))


def test_a_token_only_reads_unless_it_says_more(tmp_path):
    tokens = tokens_of(tmp_path, "\ufeff" + TOKEN.replace("\n", "\r\n"))
    assert tokens.grant(SECRET) == Grant("a/", write=False, authority=None)
    assert tokens.grant(SECRET[:-1]) is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", r"holds no \[\[token\]\]"),
        ("[[token]\n", "not TOML"),
        (TOKEN.encode("utf-16"), "not TOML in UTF-8"),
        (TOKEN.replace('prefix = "a/"', ""), "missing required field `prefix`"),
        (TOKEN + "wirte = true", "unknown field `wirte`"),
        (TOKEN + 'write = "no"', r"Expected `bool`.*token\[0\].write"),
        (TOKEN.replace(SECRET, "short") + 'name = "ci"', 'token "ci" needs a secret of at least 16'),
        (TOKEN + TOKEN, "token 2 has the secret of an earlier one"),
    ],
)
def test_a_bad_file_stops_the_worker_and_shows_no_secret(tmp_path, content, cause):
    with pytest.raises(TurnfoldError, match=cause) as caught:
        tokens_of(tmp_path, content, "127.0.0.1")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("highest", "allowed"), [("delegated_task", ["human", "delegated_task"]), (None, []), ("retired", [])]
)
def test_a_token_claims_up_to_its_authority(highest, allowed):
    grant = Grant("", True, highest)
    assert [name for name in DEFAULT_AUTHORITIES if grant.may_claim(name, DEFAULT_AUTHORITIES)] == allowed


def test_a_misspelt_authority_is_named_as_the_cause():
    claim = Claim("c", "e", "historical_observation", "human")
    refusal = Grant("", True, "delegated-task").refusal(claim, DEFAULT_AUTHORITIES)
    assert 'this token has the unknown authority "delegated-task"; expected one of human' in refusal


def test_the_manuals_file_is_refused_until_its_secrets_are_filled_in(tmp_path):
    (example,) = snippets("docs/http.md", "toml")
    with pytest.raises(TurnfoldError, match="needs a secret"):
        tokens_of(tmp_path, example)
    filled = example.replace("<secret 1>", SECRET).replace("<secret 2>", SECRET[::-1])
    assert tokens_of(tmp_path, filled).grant(SECRET[::-1]).authority == "delegated_task"
