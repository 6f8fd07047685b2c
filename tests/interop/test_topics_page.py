import json
import os
import re
import subprocess
import sys
from importlib.metadata import version

import yaml

from tests.docs import snippets
from tests.workers import ROOT
from turnfold.schemas.codec import CODECS
from turnfold.streams.kafka.topics import CONFIGS, DAY_MS

DOCS = ROOT / "docs"
PAGE = (DOCS / "topics.md").read_text(encoding="utf-8")
TABLE = {
    name: (key.strip("`"), cleanup)
    for name, key, cleanup in re.findall(
        r"^\| `([\w-]+)` \| (.+?) \| ((?:deleted|compacted).*?) \|", PAGE, re.MULTILINE
    )
}


def test_the_page_gives_each_topics_real_cleanup():
    def cleanup(config):
        verb = {"delete": "deleted", "compact": "compacted"}[config["cleanup.policy"]]
        delay = config.get("retention.ms") or config.get("min.compaction.lag.ms")
        return f"{verb} after {delay // DAY_MS} days" if delay else verb

    assert {name: row[1] for name, row in TABLE.items()} == {name: cleanup(CONFIGS[name]) for name in CODECS}


def test_asyncapi_describes_every_topic_with_its_schema_key_and_cleanup():
    api = yaml.safe_load((DOCS / "asyncapi.yaml").read_text(encoding="utf-8"))
    assert api["info"]["version"] == version("turnfold")
    assert list(api["channels"]) == list(CODECS)
    assert [each["channel"]["$ref"] for each in api["operations"].values()] == [
        f"#/channels/{n}" for n in CODECS
    ]
    for name, channel in api["channels"].items():
        schema = json.loads(CODECS[name].schema_text)
        message = channel["messages"][schema["name"]]
        assert json.loads((DOCS / message["payload"]["schema"]["$ref"]).read_bytes()) == schema
        assert (channel["address"], channel["description"]) == (f"{{prefix}}.{name}", schema["doc"])
        assert TABLE[name][0] in message["bindings"]["kafka"]["key"]["description"]
        policy = channel["bindings"]["kafka"]["topicConfiguration"]["cleanup.policy"]
        assert policy == [CONFIGS[name]["cleanup.policy"]]


def test_the_pages_python_example_runs(pipeline):
    pipeline.worker()
    (example,) = snippets("docs/topics.md", "python")
    variables = {"TURNFOLD_BROKERS": pipeline.settings.brokers, "TURNFOLD_PREFIX": pipeline.settings.prefix}
    printed = subprocess.check_output(
        [sys.executable, "-c", example], env=os.environ | variables, timeout=120
    )
    assert printed == b"shop/api#12 ('merged',)\n"
