"""Apache Kafka on loopback, run from Apache's own jars."""

import contextlib
import shutil
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from turnfold.local.java import QUICK_START, Progress, classpath, java
from turnfold.local.process import LOOPBACK, Child, free_port, locked, require_free
from turnfold.local.security import Security

KAFKA_VERSION = "4.4.0"
JARS = (f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")
SMALL_JVM = ("-Xms128m", "-Xmx512m", *QUICK_START)
LOGGING = tuple(
    f"-Dorg.slf4j.simpleLogger.{setting}"
    for setting in (
        "defaultLogLevel=warn",
        "log.kafka.server.KafkaRaftServer=info",
        "log.kafka.authorizer.logger=info",
        "showDateTime=true",
        "dateTimeFormat=HH:mm:ss.SSS",
    )
)
STARTED = "Kafka Server started"
# A killed broker may not register again until its old session has expired, which takes 9 s by default.
QUICK_RETURN = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}


class LocalKafka:
    """A cluster that runs inside a `with` block. Its nodes are numbered from 1, as their broker ids are.

    `folder` keeps the data for the next start; without one, nothing is kept. `settings` are added to
    each broker's. `ports` are where clients connect, and `advertised` is what the brokers tell clients
    instead, such as the addresses of proxies.
    """

    def __init__(
        self,
        folder: Path | None = None,
        *,
        nodes: int = 1,
        settings: Mapping[str, object] | None = None,
        ports: Sequence[int] | None = None,
        advertised: Sequence[str] | None = None,
        security: Security | None = None,
        jvm_options: Sequence[str] = SMALL_JVM,
        progress: Progress | None = None,
    ) -> None:
        self.nodes = range(1, nodes + 1)
        self.ports = list(ports or (free_port() for _ in self.nodes))
        self.advertised = list(advertised or (f"{LOOPBACK}:{port}" for port in self.ports))
        self._internal = [f"{LOOPBACK}:{free_port()}" for _ in self.nodes]
        self._controllers = [f"{LOOPBACK}:{free_port()}" for _ in self.nodes]
        self._kept_folder = folder
        self._settings = settings or {}
        self._security = security or Security()
        self._jvm_options = jvm_options
        self._progress = progress
        self._running: dict[int, Child] = {}

    @property
    def brokers(self) -> str:
        return ",".join(self.advertised)

    @property
    def direct_brokers(self) -> str:
        """The listeners that the brokers use among themselves: no proxy, no SASL, no TLS, no ACLs."""
        return ",".join(self._internal)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            folder = self._kept_folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-"))
            self.folder = Path(folder).absolute()
            stack.enter_context(locked(self.folder))
            jars = classpath(*JARS, progress=self._progress)
            self._java = [str(java(self._progress)), *self._jvm_options, *LOGGING, "-cp", jars]
            stack.callback(self._shut_down)
            self._format()
            self.start(*self.nodes)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def data_dir(self, node: int = 1) -> Path:
        return self.folder / f"broker-{node}"

    def process(self, node: int = 1) -> Child:
        return self._running[node]

    def start(self, *nodes: int, wait: bool = True) -> None:
        """Starts nodes that are not running. They come up only once most of the cluster runs."""
        nodes = nodes or (1,)
        for node in nodes:
            require_free(self.ports[node - 1])
            command = [*self._java, "kafka.Kafka", str(self._write_properties(node, self.data_dir(node)))]
            self._running[node] = Child("Kafka", command, self.folder / f"broker-{node}.log")
        if wait:
            for node in nodes:
                self.wait_until_up(node)

    def wait_until_up(self, node: int = 1) -> None:
        broker = self._running[node]
        broker.wait_until(lambda: STARTED in broker.output())

    def kill(self, node: int = 1) -> None:
        self._running.pop(node).kill()

    def stop(self, node: int = 1) -> None:
        """A controlled shutdown, which hands over the node's partitions first."""
        self._running.pop(node).stop()

    def _shut_down(self) -> None:
        # A clean stop spares the next start its log recovery. The last nodes of a larger cluster would
        # wait for a quorum that has gone.
        end = self.stop if self._kept_folder and len(self.nodes) == 1 else self.kill
        for node in list(self._running):
            end(node)

    def _format(self) -> None:
        identity = self.folder / "cluster-id"
        if not identity.exists():
            identity.write_text(uuid.uuid4().hex[:22])
        tool = [*self._java, "kafka.tools.StorageTool", "format", "-t", identity.read_text()]
        tool += self._security.format_options()
        with contextlib.ExitStack() as stack:
            runs = []
            for node in self.nodes:
                if not self.data_dir(node).exists():
                    # Formatted under another name, so that an interrupted run leaves nothing half done.
                    draft = self.data_dir(node).with_suffix(".draft")
                    shutil.rmtree(draft, ignore_errors=True)
                    command = [*tool, "-c", str(self._write_properties(node, draft))]
                    run = Child("Kafka's storage tool", command, self.folder / f"broker-{node}.log")
                    runs.append((stack.enter_context(run), draft))
            for run, draft in runs:
                if run.wait():
                    run.check()
                draft.rename(draft.with_suffix(""))

    def _write_properties(self, node: int, data_dir: Path) -> Path:
        index, replicas = node - 1, min(3, len(self.nodes))
        in_sync_min = replicas // 2 + 1
        internal = f"INTERNAL://{self._internal[index]}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": node,
            "log.dirs": data_dir,
            "controller.quorum.voters": ",".join(f"{n}@{self._controllers[n - 1]}" for n in self.nodes),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INTERNAL",
            "listeners": f"CLIENT://{LOOPBACK}:{self.ports[index]},{internal},"
            f"CONTROLLER://{self._controllers[index]}",
            "advertised.listeners": f"CLIENT://{self.advertised[index]},{internal}",
            "listener.security.protocol.map": f"CLIENT:{self._security.protocol},"
            "INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync_min,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync_min,
            "transaction.state.log.num.partitions": replicas,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 16 << 20,  # the default takes 128 MiB of the heap
            **(QUICK_RETURN if len(self.nodes) == 1 else {}),
            **self._security.broker_settings(),
            **self._settings,
        }
        path = self.folder / f"broker-{node}.properties"
        path.write_text("".join(f"{name}={_escaped(str(value))}\n" for name, value in settings.items()))
        return path


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with escapes for UTF-16 code units."""
    units = memoryview(value.encode("utf-16")).cast("H")[1:]
    return "".join(
        chr(unit) if 32 <= unit < 127 and unit != ord("\\") else f"\\u{unit:04x}" for unit in units
    )
