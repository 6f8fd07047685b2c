import json
import math
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import yaml

from tests.deploy.files import DEPLOY, documents
from tests.programs import program
from tests.workers import ROOT, eventually
from tests.workloads import events
from turnfold.local.process import LOOPBACK, Child, free_port
from turnfold.streams.kafka.topics import CONFIGS

CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = {rule["alert"]: rule for rule in documents("monitoring/alerts.yaml")[0]["groups"][0]["rules"]}
DASHBOARD = json.loads((DEPLOY / "monitoring/dashboard.json").read_bytes())


def test_each_alert_fires_on_trouble_and_not_on_routine():
    done = subprocess.run([program("promtool"), "test", "rules", CASES], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = [
        check for case in yaml.safe_load(CASES.read_bytes())["tests"] for check in case["alert_rule_test"]
    ]
    assert {(check["alertname"], bool(check["exp_alerts"])) for check in checks} == {
        (name, fires) for name in RULES for fires in (False, True)
    }


def test_each_alert_links_to_its_runbook():
    for name, rule in RULES.items():
        page, anchor = rule["annotations"]["runbook_url"].split("#")
        assert anchor == name.lower()
        assert re.search(f"^#+ {name}$", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE), name


def test_expiry_is_announced_at_half_the_retention():
    assert RULES["TurnfoldInputExpiring"]["expr"].endswith(f"> {CONFIGS['events']['retention.ms'] // 2000}")


def prometheus(folder, target, port):
    """With the shipped settings, but for the target and a quicker scrape."""
    (config,) = documents("monitoring/prometheus.yaml")
    config["global"]["scrape_interval"] = "500ms"
    config["rule_files"] = [str(DEPLOY / "monitoring" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/samples"]
    command = [program("prometheus"), *flags, f"--web.listen-address={LOOPBACK}:{port}"]
    return Child("Prometheus", command, folder / "prometheus.log")


def test_every_panel_and_alert_has_data_from_a_real_worker(pipeline, tmp_path):
    worker, port, traffic = pipeline.worker(), free_port(), events("sessions", 1, 5)
    panels = {
        target["expr"].replace("$job", "turnfold").replace("$__rate_interval", "1m")
        for panel in DASHBOARD["panels"]
        for target in panel["targets"]
    }
    selectors = {
        each for rule in RULES.values() for each in re.findall(r"turnfold_\w+(?:{.*?})?", rule["expr"])
    }

    def values(query):
        address = f"http://{LOOPBACK}:{port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with urllib.request.urlopen(address, timeout=30) as answer:
            return [float(series["value"][1]) for series in json.load(answer)["data"]["result"]]

    def all_have_data():
        pipeline.send([next(traffic) for _ in range(10)])
        empty.difference_update([query for query in empty if any(map(math.isfinite, values(query)))])
        return not empty

    empty = panels | selectors
    with prometheus(tmp_path, f"{LOOPBACK}:{worker.port}", port) as server:
        server.wait_until(lambda: "Server is ready" in server.output())
        eventually(all_have_data, what=empty)
        pipeline.settle()
        # At rest, none of these holds even for a moment.
        for name in "TurnfoldNotServing", "TurnfoldStalled", "TurnfoldRestoreStuck", "TurnfoldStandby":
            eventually(lambda name=name: values(RULES[name]["expr"]) == [], what=name)
