"""Every command over TLS and SASL, as the role that deploy/kubernetes/users.yaml gives it."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme
from confluent_kafka import KafkaError
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from tests.deploy.files import documents
from tests.docs import snippets
from tests.workers import ROOT, TURNFOLD, Worker, eventually
from tests.workloads import write_jsonl
from turnfold.local.kafka import LocalKafka
from turnfold.local.process import LOOPBACK
from turnfold.local.security import Security
from turnfold.streams import STATE, Consumer, NotDelivered, Settings
from turnfold.streams.cli.dev import SAMPLE
from turnfold.streams.cli.main import COMMANDS
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.group import read_progress
from turnfold.streams.sources.reading import read_file
from turnfold.streams.sources.sending import send_batches

ACLS = {
    user["metadata"]["name"]: user["spec"]["authorization"]["acls"]
    for user in documents("kubernetes/users.yaml")
}
PASSWORD = "a-password-that-must-stay-out-of-logs"
RESOURCES = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactionalId": ResourceType.TRANSACTIONAL_ID,
}
PATTERNS = {"literal": ResourcePatternType.LITERAL, "prefix": ResourcePatternType.PREFIXED}


def bindings():
    for user, acls in ACLS.items():
        for acl in acls:
            on = acl["resource"]
            for operation in acl["operations"]:
                yield AclBinding(
                    *(RESOURCES[on["type"]], on["name"], PATTERNS[on["patternType"]], f"User:{user}", "*"),
                    AclOperation[re.sub(r"\B([A-Z])", r"_\1", operation).upper()],
                    AclPermissionType.ALLOW,
                )


def grant(brokers):
    admin, wanted = AdminClient({"bootstrap.servers": brokers}), list(bindings())
    for answer in admin.create_acls(wanted).values():
        answer.result()
    every = AclBindingFilter(
        ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    eventually(lambda: len(admin.describe_acls(every).result()) == len(wanted))


@dataclass
class Secured:
    brokers: str
    folder: Path

    def settings(self, role, **changes):
        kafka = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.folder / "ca.pem"),
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": f"turnfold-{role}",
            "sasl.password": PASSWORD,
        }
        return Settings(
            self.brokers, kafka=kafka | {name.replace("_", "."): changes[name] for name in changes}
        )

    def variables(self, role, **changes):
        kafka = self.settings(role, **changes).kafka
        named = {"TURNFOLD_KAFKA_" + name.upper().replace(".", "_"): value for name, value in kafka.items()}
        return {"TURNFOLD_BROKERS": self.brokers, **named}

    def run(self, role, *arguments, status=0, **changes):
        """What the command printed."""
        env = os.environ | self.variables(role, **changes)
        done = subprocess.run([*TURNFOLD, *arguments], env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A pipeline that has folded the sample, on a broker that refuses whatever no ACL allows."""
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "another-ca.pem")
    (folder / "broker.pem").write_bytes(pkcs8_and_chain(authority.issue_cert(LOOPBACK)))
    security = Security(dict.fromkeys(ACLS, PASSWORD), folder / "broker.pem", authorize=True)
    with LocalKafka(security=security) as kafka:
        grant(kafka.direct_brokers)
        found = Secured(kafka.brokers, folder)
        layout = ("--partitions", "1", "--shards", "2", "--output-partitions", "1")
        found.run("operator", "topics", "create", *layout)
        with Worker([], folder / "state", env=found.variables("worker")) as worker:
            found.run("producer", "send", SAMPLE)
            worker.ready()
            found.run("operator", "status", "--wait")
            yield found
            assert worker.exit_status is None, worker.output()
            assert PASSWORD not in worker.output()


def pkcs8_and_chain(certificate):
    from cryptography.hazmat.primitives import serialization as pem

    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    return pkcs8 + certificate.cert_chain_pems[0].bytes()


def test_an_analyst_reads_all_history(secured, tmp_path):
    about = ("--conversation", "add-rate-limiter")
    assert "merged" in secured.run("analyst", "replay", *about)
    assert "merged" in secured.run("analyst", "tail", "state", *about, sasl_mechanism="PLAIN")
    assert "pr-merged" in secured.run(
        "analyst", "explain", *about, "--subject", "pull_request", "acme/api#412"
    )
    reversed_list = "source_control,runtime,automation,delegated_task,human"
    assert "acme/api#412" in secured.run("analyst", "diff", "--authorities", reversed_list, status=1)
    assert "rows added" in secured.run("analyst", "export", tmp_path / "export")
    assert "No difference" in secured.run("analyst", "verify")


def test_a_consumer_follows_one_output_in_its_own_group(secured):
    with Consumer(STATE, secured.settings("consumer"), group="my-service") as changes:
        assert "add-rate-limiter" in {change.conversation_id for change in changes}


def test_the_scaler_reads_lag(secured):
    cluster = Cluster(secured.settings("scaler"))
    assert 0 < read_progress(cluster)[0].offset <= cluster.ends("turnfold.events")[0]


def test_an_operator_runs_every_order(secured, tmp_path):
    old = {"conversation_id": "old", "event_id": "e1", "created_at": 1_600_000_000_000, "type": "revert"}
    secured.run("producer", "import", write_jsonl(tmp_path / "old.jsonl", [old]))
    secured.run("operator", "topics", "grow", "2", "--settle", "0")
    secured.run("operator", "erase", "old", "--yes")
    secured.run("operator", "erase", "--sweep")
    secured.run("operator", "redrive", "--yes")
    authorities = "bot,human,delegated_task,automation,runtime,source_control"
    secured.run("operator", "rebuild", "--authorities", authorities, "--yes")
    admin = Cluster(secured.settings("operator")).admin
    admin.create_topics([NewTopic("turnfold.state.g2", 1)])["turnfold.state.g2"].result()
    eventually(lambda: "turnfold.state.g2" in admin.list_topics().topics)
    assert "abandoned" in secured.run("operator", "rebuild", "--abandon", "--yes")
    assert "No difference" in secured.run("operator", "verify")


@pytest.mark.parametrize(
    ("role", "command"),
    [
        ("producer", ("tail", "log")),
        ("consumer", ("replay",)),
        ("analyst", ("send", SAMPLE)),
        ("analyst", ("erase", "migrate-orders", "--yes")),
    ],
)
def test_a_command_beyond_its_role_ends_by_naming_the_acls(secured, role, command):
    assert re.search(r"^turnfold: .*docs/security\.md.*\n\Z", secured.run(role, *command, status=2), re.M)


def test_a_denied_send_never_hangs(secured):
    """The denial is a fatal error, which races with the send and may reach either of two threads."""
    for _ in range(12):
        with pytest.raises(NotDelivered, match="denied"):
            send_batches(secured.settings("analyst"), read_file(str(SAMPLE)), pytest.fail)


def test_a_producer_cannot_give_orders(secured):
    errors, producer = [], Cluster(secured.settings("producer")).producer()
    producer.produce("turnfold.control", b"order", b"key", on_delivery=lambda error, _: errors.append(error))
    producer.flush(30)
    assert [error.code() for error in errors] == [KafkaError.TOPIC_AUTHORIZATION_FAILED]


def test_a_wrong_password_is_named(secured):
    assert "uthentication" in secured.run("operator", "status", status=2, sasl_password="wrong")


def test_a_broker_that_another_authority_signed_is_refused(secured):
    other = str(secured.folder / "another-ca.pem")
    assert "certificate" in secured.run("operator", "status", status=2, ssl_ca_location=other)


def described(acl):
    on = acl["resource"]
    name = on["name"] + "*" * (on["patternType"] == "prefix")
    return f"{', '.join(acl['operations'])} on {on['type']} `{name}`"


def test_the_page_lists_these_acls_and_a_role_for_each_command():
    page = (ROOT / "docs/security.md").read_text(encoding="utf-8")
    for user, acls in ACLS.items():
        (row,) = re.findall(rf"^\| {user.removeprefix('turnfold-')} \|.*", page, re.M)
        assert row.endswith(f"| {'<br>'.join(map(described, acls))} |")
    assert [command for command in COMMANDS if f"`{command}" not in page] == ["dev"]


def test_the_pages_settings_file_connects(secured, tmp_path):
    (example,) = snippets("docs/security.md", "toml")
    here = example.replace("kafka.example.com:9093", secured.brokers).replace(
        "/etc/kafka", str(secured.folder)
    )
    (tmp_path / "turnfold.toml").write_text(here)
    env = os.environ | {"TURNFOLD_KAFKA_SASL_PASSWORD": PASSWORD}
    command = [*TURNFOLD, "tail", "state", "--config", tmp_path / "turnfold.toml"]
    assert "merged" in subprocess.check_output(command, env=env, text=True)
