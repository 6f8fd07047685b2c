"""Puts a worker together, runs it until a signal, and takes it apart."""

import asyncio
import contextlib
import errno
import gc
import logging
import signal
import socket
import time

from confluent_kafka import KafkaException

from turnfold.schemas.batches import load_arrow
from turnfold.schemas.log import NewerLogFormat
from turnfold.streams.engine.agents import app, conversations
from turnfold.streams.engine.budget import Budget
from turnfold.streams.engine.committer import Committer
from turnfold.streams.engine.folder import StateFolder
from turnfold.streams.engine.metrics import Metrics
from turnfold.streams.engine.orders import Orders
from turnfold.streams.engine.poll_loop import PollLoop
from turnfold.streams.engine.served import Served
from turnfold.streams.engine.workspace import Workspace, changelog_of, read_topic_ids
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster, is_passing
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.kafka.topics import require_topics, team_names
from turnfold.streams.settings import Settings, WorkerSettings
from turnfold.streams.web.server import WebServer
from turnfold.streams.web.tokens import check_exposure
from turnfold.tables.store import StoreError

STOP_TIMEOUT_S = 20
START_RETRY_S = 0.5

logger = logging.getLogger("turnfold.worker")


def run_worker(settings: Settings, worker: WorkerSettings) -> None:
    """Returns after SIGTERM or SIGINT, with everything folded committed and the group left."""
    check_exposure(worker)
    with contextlib.ExitStack() as stack:
        folder = StateFolder(worker.state_dir)
        stack.callback(folder.release)
        listener = stack.enter_context(_listen(worker))
        try:
            asyncio.run(_serve(Cluster(settings), worker, folder, listener))
        except NewerLogFormat as error:
            raise TurnfoldError(str(error)) from error
        except StoreError as error:
            if not error.is_damage:
                raise TurnfoldError(
                    f"cannot use the folder {folder.path}: {error}; make room, or mend its disk"
                ) from error
            folder.condemn()
            raise TurnfoldError(
                f"the state folder {folder.path} is damaged: {error}; the next start rebuilds it"
            ) from error


def _listen(worker: WorkerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in worker.host else socket.AF_INET
    try:
        return socket.create_server((worker.host, worker.port), family=family)
    except OSError as error:
        advice = (
            "stop what is using it, or pass another --port"
            if error.errno == errno.EADDRINUSE
            else "check --host"
        )
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise TurnfoldError(f"cannot listen on {worker.host}:{worker.port}: {cause}; {advice}") from error


def _address(worker: WorkerSettings, listener: socket.socket) -> str:
    host = socket.getfqdn() if worker.host in ("0.0.0.0", "::") else worker.host
    port = listener.getsockname()[1]
    return (
        worker.advertise or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    ).rstrip("/")


def _workspace(cluster: Cluster, worker: WorkerSettings, folder: StateFolder) -> Workspace:
    control, budget = read_control(cluster), Budget.of(worker.memory_mb)
    retired = worker.retired.replace(",", " ").split()
    require_topics(cluster, control, team_names(app.team_tables, app.team_topics), retired)
    schemas = Schemas(cluster, control, follow=False)
    topic_ids = read_topic_ids(
        cluster, [cluster.topic("log"), *(changelog_of(cluster, name) for name in app.team_tables)]
    )
    store = folder.open_store(topic_ids, budget)
    return Workspace(
        cluster, worker, control, schemas, store, budget, Metrics(), tuple(app.team_tables), topic_ids
    )


def _once_kafka_answers(cluster: Cluster, worker: WorkerSettings, folder: StateFolder) -> Workspace:
    """A cluster that cannot be reached at all is a mistake. One that has just lost a broker is waited for."""
    while True:
        try:
            return _workspace(cluster, worker, folder)
        except KafkaException as failure:
            if not is_passing(failure):
                raise
            logger.warning("still waiting for Kafka", extra={"reason": str(failure)})
            time.sleep(START_RETRY_S)


async def _serve(
    cluster: Cluster, worker: WorkerSettings, folder: StateFolder, listener: socket.socket
) -> None:
    running = asyncio.get_running_loop()
    # While the clients wait for Kafka, and not during the first batch.
    imported = running.run_in_executor(None, load_arrow)
    workspace, address = _once_kafka_answers(cluster, worker, folder), _address(worker, listener)
    committer = Committer(cluster, workspace.control, folder.worker_id)
    committer.connect()
    with cluster.offset_reader(settled=True):
        pass  # It finds the coordinator while the worker joins, and not when a recovery needs it.
    orders = Orders(workspace, address)
    loop = PollLoop(app, workspace, conversations.cache, orders, committer)
    app.add_dependency(
        WebServer(Served(workspace, loop, conversations.cache, folder), listener, worker, address)
    )
    await imported
    gc.freeze()
    try:
        await app.start()
        async with asyncio.timeout(None) as patience:

            def finish() -> None:
                loop.finish()
                patience.reschedule(min(patience.when() or float("inf"), running.time() + STOP_TIMEOUT_S))

            for stop in signal.SIGTERM, signal.SIGINT:
                running.add_signal_handler(stop, finish)
            logger.info("started", extra={"address": address, "prefix": cluster.prefix})
            await loop.run()
    except TimeoutError:
        logger.warning("stopping with a commit still open; the next owner settles it")
    finally:
        loop.partitions.close_all()
        orders.close()
        await app.stop()
        loop.partitions.wait_for_jobs(2)
        loop.intake.close()
        workspace.store.close()
    logger.info("stopped")
