import pytest

from turnfold.streams.configuration import load_settings
from turnfold.streams.errors import TurnfoldError


def test_an_argument_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    file = tmp_path / "turnfold.toml"
    file.write_bytes(
        b'\xef\xbb\xbfbrokers = "file:1"\r\nprefix = "file"\r\nregistry = "http://file"\r\n'
        b'[kafka]\r\nsasl.username = "file"\r\n"sasl.password" = "file"\r\n'
        b"enable.ssl.certificate.verification = true\r\n"
    )
    monkeypatch.setenv("TURNFOLD_BROKERS", "variable:1")
    monkeypatch.setenv("TURNFOLD_PREFIX", "variable")
    monkeypatch.setenv("TURNFOLD_KAFKA_SASL_PASSWORD", "secret")
    settings = load_settings(brokers="argument:1", config=file)
    assert (settings.brokers, settings.prefix, settings.registry) == ("argument:1", "variable", "http://file")
    assert settings.kafka == {
        "sasl.username": "file",
        "sasl.password": "secret",
        "enable.ssl.certificate.verification": "true",
    }
    assert "secret" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('broker = "a:1"', 'unknown setting "broker"'),
        ("brokers = a", "line 1"),
        ('brokers = ["a:1"]', '"brokers" must be text'),
        ('prefix = "a b"', "cannot start a topic name"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    (file := tmp_path / "turnfold.toml").write_text(text)
    with pytest.raises(TurnfoldError, match=cause):
        load_settings(config=file)
