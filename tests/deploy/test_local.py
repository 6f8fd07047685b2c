import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from turnfold.local import java
from turnfold.local.discovery import announced, running_brokers
from turnfold.local.errors import LocalError
from turnfold.local.kafka import LocalKafka
from turnfold.local.process import LOOPBACK, Child, free_port


def python(code):
    """A process that has run `code`, and now sleeps."""
    command = [sys.executable, "-c", f"{code}\nprint(flush=True); import time; time.sleep(200)"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with process.stdout:
        assert process.stdout.readline()
    return process


def runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_folder_keeps_its_records_and_admits_one_cluster_at_a_time(tmp_path):
    folder = tmp_path / "données de 試験"
    with LocalKafka(folder) as kafka:
        admin = AdminClient({"bootstrap.servers": kafka.brokers, "log_level": 0})
        admin.create_topics([NewTopic("kept", 1)])["kept"].result()
        producer = Producer({"bootstrap.servers": kafka.brokers, "log_level": 0})
        producer.produce("kept", b"still here")
        assert producer.flush(30) == 0
        with pytest.raises(LocalError, match="is in use by another local Kafka"), LocalKafka(folder):
            pass
    with LocalKafka(folder) as kafka:
        consumer = Consumer({"bootstrap.servers": kafka.brokers, "group.id": "reader"})
        consumer.assign([TopicPartition("kept", 0, 0)])
        assert consumer.poll(30).value() == b"still here"
        consumer.close()


def test_a_broker_listens_on_loopback_alone(kafka):
    sockets = psutil.Process(kafka.process().pid).net_connections()
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN}
    assert hosts == {LOOPBACK}


def test_a_port_in_use_is_named():
    with socket.create_server((LOOPBACK, port := free_port())):
        kafka = LocalKafka(ports=[port])
        with pytest.raises(LocalError, match=f"port {port} is in use"), kafka:
            pass


def test_a_setting_that_kafka_refuses_is_reported_in_its_words():
    kafka = LocalKafka(settings={"num.io.threads": "many"})
    with pytest.raises(LocalError, match=r"^[^\n]*many[^\n]*num\.io\.threads[^\n]*$"), kafka:
        pass


def test_missing_java_says_what_to_install(monkeypatch, tmp_path):
    def offline(**_):
        raise ConnectionError

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr("cjdk.java_home", offline)
    with pytest.raises(LocalError, match=r"Java 17 or later.*install a JDK"):
        java.java.__wrapped__()


def test_an_interrupted_download_leaves_nothing_in_the_cache(monkeypatch, tmp_path):
    def interrupted(folder):
        (folder / "half.jar").touch()
        raise KeyboardInterrupt

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        java.cached("jars", "1.0", interrupted)
    folder = java.cached("jars", "1.0", lambda folder: (folder / "whole.jar").touch())
    assert list(tmp_path.rglob("*.jar")) == [folder / "whole.jar"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_its_parent(tmp_path, ending):
    parent = python(
        "import pathlib, signal; from turnfold.local.process import Child\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"log = pathlib.Path({str(tmp_path / 'log')!r})\n"
        "child = Child('sleep', ['sh', '-c', 'sleep 200 & echo up; wait'], log)\n"
        "child.wait_until(child.output)"
    )
    family = psutil.Process(parent.pid).children(recursive=True)
    assert len(family) == 3  # the shell, its sleep, and the tether
    parent.send_signal(ending)
    parent.wait()
    deadline = time.monotonic() + 20
    while any(map(runs, family)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(map(runs, family))


def test_a_child_that_ends_early_is_reported_with_its_last_words(tmp_path):
    command = ["sh", "-c", "echo starting; echo no such file >&2; exit 3"]
    with (
        Child("the tool", command, tmp_path / "log") as child,
        pytest.raises(LocalError, match="the tool ended with status 3: no such file"),
    ):
        child.wait_until(lambda: False)


def test_the_newest_running_dev_is_found(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert running_brokers() is None
    with announced("127.0.0.1:1"):
        with announced("127.0.0.1:2"):
            assert running_brokers() == "127.0.0.1:2"
        assert running_brokers() == "127.0.0.1:1"
    assert running_brokers() is None


def test_a_killed_dev_is_not_found(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    dev = python("from turnfold.local.discovery import *; held = announced('127.0.0.1:1'); held.__enter__()")
    assert running_brokers() == "127.0.0.1:1"
    os.kill(dev.pid, signal.SIGKILL)
    dev.wait()
    assert running_brokers() is None
