"""A loopback proxy in front of each broker that delays, cuts or holds chosen Kafka requests."""

import asyncio
import contextlib
import re
import threading
from concurrent.futures import Future
from functools import partial

from turnfold.local.kafka import LocalKafka
from turnfold.local.process import LOOPBACK, free_port

PRODUCE, END_TXN, TXN_OFFSET_COMMIT = 0, 26, 28
COMMIT_FAULTS = ("delayed", "lost", "unanswered", "late")
TRANSACTIONAL_ID = re.compile(rb"\.worker-[0-9a-f]{16}")


class Proxy:
    """Use it in a `with` block, and have the brokers advertise its `addresses`."""

    def __init__(self, broker_ports):
        self._ports = {free_port(): port for port in broker_ports}
        self.addresses = [f"{LOOPBACK}:{port}" for port in self._ports]
        self.delay_s = 4
        self._held = frozenset()
        self._order = None
        self._late = {}
        self._connections = set()
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        self._servers = [
            self._loop.run_until_complete(asyncio.start_server(partial(self._serve, target), LOOPBACK, port))
            for port, target in self._ports.items()
        ]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self):
        for server in self._servers:
            server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def spoil_commit(self, fault):
        """Orders a fault for the next EndTxn, and returns a future that is done once it has happened.

        `delayed` holds the request for `delay_s`. The others cut the connection: `lost` drops the request,
        `unanswered` lets it through, and `late` delivers it in the middle of the worker's next transaction.
        """
        self._order = fault, Future()
        return self._order[1]

    @contextlib.contextmanager
    def holding(self, *request_kinds):
        """A stalled broker: requests of these kinds wait until the block ends."""
        self._held = frozenset(request_kinds)
        try:
            yield
        finally:
            self._held = frozenset()

    async def _serve(self, target, from_client, to_client):
        self._connections.add(connection := asyncio.current_task())  # The loop holds its tasks weakly.
        connection.add_done_callback(self._connections.discard)
        with contextlib.closing(to_client), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            from_broker, to_broker = await asyncio.open_connection(LOOPBACK, target)
            with contextlib.closing(to_broker):
                answers = asyncio.create_task(_copy(from_broker, to_client))
                try:
                    while await self._pass_on(await _read_request(from_client), to_broker, to_client):
                        await to_broker.drain()
                    await answers
                finally:
                    answers.cancel()

    async def _pass_on(self, request, to_broker, to_client):
        """False once the client has been cut off."""
        kind = int.from_bytes(request[4:6])
        while kind in self._held:
            await asyncio.sleep(0.01)
        if kind == END_TXN and self._order:
            (fault, happened), self._order = self._order, None
            if happened.set_running_or_notify_cancel():
                await self._spoil(fault, request, to_broker, to_client)
                happened.set_result(None)
                return fault == "delayed"
        to_broker.write(request)
        if kind == TXN_OFFSET_COMMIT and (turn := self._late.pop(_sender(request), None)):
            turn.set()
        return True

    async def _spoil(self, fault, request, to_broker, to_client):
        if fault == "delayed":
            await asyncio.sleep(self.delay_s)
            to_broker.write(request)
            return
        to_client.transport.abort()
        if fault == "unanswered":
            to_broker.write(request)
        if fault == "late":
            await self._deliver_late(request, to_broker)

    async def _deliver_late(self, request, to_broker):
        """The worst moment: the next transaction has its offsets, and none of its records."""
        turn = self._late[_sender(request)] = asyncio.Event()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(turn.wait(), 20)
        with self.holding(PRODUCE):
            await asyncio.sleep(0.1)
            to_broker.write(request)
            await asyncio.sleep(0.2)


async def _read_request(reader):
    size = await reader.readexactly(4)
    return size + await reader.readexactly(int.from_bytes(size))


def _sender(request):
    return found[0] if (found := TRANSACTIONAL_ID.search(request)) else None


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while (data := await reader.read(1 << 20)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()


@contextlib.contextmanager
def proxied_kafka(nodes=1, abort_interval_ms=500):
    """Brokers with a `.proxy`, which allow short sessions and soon abort an abandoned transaction."""
    ports = [free_port() for _ in range(nodes)]
    settings = {
        "group.min.session.timeout.ms": 1000,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": abort_interval_ms,
        "broker.session.timeout.ms": 4000,
        "broker.heartbeat.interval.ms": 500,
    }
    with (
        Proxy(ports) as proxy,
        LocalKafka(nodes=nodes, settings=settings, ports=ports, advertised=proxy.addresses) as kafka,
    ):
        kafka.proxy = proxy
        yield kafka
