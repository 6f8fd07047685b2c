"""The entry point: finds the command, and turns a user's mistake into one line and exit status 2."""

import importlib
import sys

import click

from turnfold.streams.errors import TurnfoldError

COMMANDS = (
    *("dev", "send", "tail", "status", "worker", "topics"),
    *("replay", "explain", "diff", "export", "import"),
    *("verify", "rebuild", "redrive", "erase"),
)
COULD_NOT_RUN = 2
INTERRUPTED = 130


class LazyGroup(click.Group):
    """Imports only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = importlib.import_module(f"turnfold.streams.cli.{module}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except Exception as error:
            if (reason := reason_for(error)) is None:
                raise
            click.echo(f"turnfold: {reason}", err=True)
            ctx.exit(COULD_NOT_RUN)


def reason_for(error: Exception) -> str | None:
    """The line to print for a failure that is no bug of turnfold's."""
    if isinstance(error, TurnfoldError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    kafka = sys.modules.get("confluent_kafka")
    if kafka and isinstance(error, kafka.KafkaException):
        from turnfold.streams.kafka.cluster import describe

        return describe(error)
    return None


@click.group(
    cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="turnfold")
def main() -> None:
    """Fold AI-agent session events on Kafka into state, conflicts, provenance, transcripts and turns."""
