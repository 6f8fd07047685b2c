"""A real Apicurio registry, which speaks Confluent's API."""

import contextlib
import selectors
import socket
import socketserver
import threading
from collections.abc import Iterator
from pathlib import Path

from tests.java import unpacked
from turnfold.local.java import QUICK_START, java
from turnfold.local.process import LOOPBACK, Child, free_port

APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final"


class Registry(socketserver.ThreadingTCPServer):
    """Relays to the registry. That keeps its schemas in memory, so an outage is made here, in front of it."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target_port: int) -> None:
        super().__init__((LOOPBACK, 0), socketserver.BaseRequestHandler)
        self.url = f"http://{LOOPBACK}:{self.server_address[1]}/apis/ccompat/v6"
        self.refused = 0
        """Connections that were cut during outages."""
        self._target = (LOOPBACK, target_port)
        self._up = True

    def stop(self) -> None:
        self._up = False

    def start(self) -> None:
        self._up = True

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    def finish_request(self, request, client_address) -> None:
        with (
            socket.create_connection(self._target) as upstream,
            selectors.DefaultSelector() as selector,
            contextlib.suppress(ConnectionError),
        ):
            selector.register(request, selectors.EVENT_READ, upstream)
            selector.register(upstream, selectors.EVENT_READ, request)
            while True:
                for key, _ in selector.select():
                    if not (data := key.fileobj.recv(65536)):
                        return
                    if not self._up:
                        self.refused += 1
                        return
                    key.data.sendall(data)


@contextlib.contextmanager
def running_registry(folder: Path) -> Iterator[Registry]:
    jar = next(unpacked(APICURIO, "all").rglob("*-runner.jar"))
    port = free_port()
    listen = [f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={port}"]
    command = [java(), "-Xmx256m", *QUICK_START, *listen, "-jar", jar]
    with Child("Apicurio", command, folder / "registry.log") as apicurio, Registry(port) as registry:
        apicurio.wait_until(lambda: "Listening on" in apicurio.output())
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
