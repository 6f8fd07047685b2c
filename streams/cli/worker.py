"""`turnfold worker`"""

import importlib
import sys
from pathlib import Path
from typing import Any

import click

from turnfold.streams.cli.options import setting, with_settings
from turnfold.streams.engine.budget import MEMORY_MB_MIN
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.settings import Settings, WorkerSettings

DEFAULTS = WorkerSettings()
app_option = setting("--app", metavar="MODULE", help="A module with a team's own agents, tables and topics.")


def import_app(module: str) -> None:
    """As `python -m` would, it looks in the current folder too."""
    sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise TurnfoldError(
            f"cannot import --app {module}: {error}; name a module, such as team.costs"
        ) from error


@click.command("worker")
@setting(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULTS.state_dir,
    help="This worker's own copy of the log. It can be lost.",
)
@setting("--host", default=DEFAULTS.host, help="Where the HTTP API listens. Beyond loopback it needs tokens.")
@setting("--port", type=click.IntRange(0, 65535), default=DEFAULTS.port, help="0 is any free port.")
@setting("--advertise", metavar="URL", help="How other workers reach this one.")
@app_option
@setting("--retired", metavar="TOPIC,...", default="", help="A team's topics that --app no longer writes.")
@setting(
    "--memory-mb",
    type=click.IntRange(MEMORY_MB_MIN),
    default=DEFAULTS.memory_mb,
    help="For the whole worker.",
)
@setting(
    "--instance-id", metavar="NAME", help="Join as a static member: no rebalance on a restart within 30 s."
)
@setting("--skip-expired", is_flag=True, help="Go on although input expired before it was read.")
@setting("--tokens-file", type=click.Path(dir_okay=False, path_type=Path), help="Who may use the HTTP API.")
@setting("--github-secret", metavar="TEXT", help="Checks GitHub's webhooks. Prefer its variable to the flag.")
@setting(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
@with_settings
def command(settings: Settings, app: str | None, log_level: str, **options: Any) -> None:
    """Run the agents and the HTTP API.

    Start as many workers as `events` has partitions, each with a folder of its own.
    """
    from turnfold.streams.engine.tuning import tune_process

    tune_process()  # First, which spares the imports their collections.
    from turnfold.streams.engine.logs import start_logging
    from turnfold.streams.engine.worker import run_worker

    start_logging(log_level)
    if app:
        import_app(app)
    run_worker(settings, WorkerSettings(**options))
