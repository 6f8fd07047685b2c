"""What the engine assumes of Faust's internals. A new Faust must pass these before its pin moves."""

import asyncio
import socket

import faust
import psutil

from turnfold.streams.engine.app import App


def running(app, scenario):
    async def run():
        await app.start()
        try:
            while not app.subscribed:
                await asyncio.sleep(0)
            return await asyncio.wait_for(scenario(), 30)
        finally:
            await app.stop()

    return asyncio.run(run())


def test_every_agent_has_finished_with_a_batch_when_the_hand_over_returns():
    app, seen = App(), []
    for name in "first", "second":

        @app.agent(app.admitted, name=name)
        async def note(records, name=name):
            async for record in records:
                await asyncio.sleep(0)
                seen.append((name, record))

    async def scenario():
        await app.admitted.hand_over([1, 2])
        return list(seen)

    assert running(app, scenario) == [("first", 1), ("first", 2), ("second", 1), ("second", 2)]


def test_a_failure_is_reported_with_its_record_and_the_rest_is_still_read():
    app, seen = App(), []

    @app.agent(app.admitted)
    async def divide(records):
        async for record in records:
            seen.append(6 // record)

    failures = running(app, lambda: app.admitted.hand_over([3, 0, 2]))
    assert [(record, type(error)) for record, error in failures] == [(0, ZeroDivisionError)]
    assert seen == [2, 3]


def test_faust_builds_no_client_server_or_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = App()

    def listening():
        sockets = psutil.Process().net_connections()
        return {each.laddr for each in sockets if each.type == socket.SOCK_STREAM and each.status == "LISTEN"}

    async def scenario():
        return listening()

    assert running(app, scenario) <= listening()
    assert app._consumer is None
    assert app._producer is None
    assert list(tmp_path.iterdir()) == []


def test_a_teams_services_and_sensors_run_with_the_app():
    app, started = App(), []

    class Watcher(faust.Sensor):
        async def on_start(self):
            started.append("sensor")

    @app.service
    class Helper(faust.Service):
        async def on_start(self):
            started.append("service")

    app.sensors.add(Watcher())
    running(app, lambda: asyncio.sleep(0))
    assert started == ["sensor", "service"]
