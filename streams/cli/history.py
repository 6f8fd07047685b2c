"""What the commands that read history share: their options, and the choice between files and the log."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from turnfold.streams.cli.inputs import InputReport, conversation_option, files_argument, format_option
from turnfold.streams.cli.options import Command, with_settings
from turnfold.streams.cli.render_progress import ProgressBar
from turnfold.streams.settings import Settings

if TYPE_CHECKING:
    from turnfold.streams.history.files import FileSource
    from turnfold.streams.history.folding import AsOf
    from turnfold.streams.history.topic import TopicSource

DONE_WITH_DIFFERENCES = 1
CONVERSATION_HELP = "Only this conversation. It also names the one of a file whose format names none."
AUTHORITIES_HELP = "Rank claims by this list, weakest first. Default: the list in force."


@dataclass
class History:
    """Where the command line says that history is."""

    settings: Settings
    files: Sequence[str]
    conversation_id: str | None
    format: str | None
    processes: int | None
    report: InputReport = field(default_factory=InputReport)
    bar: ProgressBar = field(default_factory=ProgressBar)

    @contextmanager
    def open(
        self, authorities: Sequence[str] | None = None, also_admitted: Iterable[str] = ()
    ) -> Iterator["FileSource | TopicSource"]:
        """Shows progress during the block. After it, the command ends if a line was rejected."""
        with self.bar:
            if self.files:
                yield self._files(authorities, also_admitted)
            else:
                from turnfold.streams.history.topic import TopicSource

                yield TopicSource(self.settings, self.conversation_id, authorities, self.bar, self.processes)
        self.report.exit_if_rejected()

    def _files(self, authorities: Sequence[str] | None, also_admitted: Iterable[str]) -> "FileSource":
        from turnfold.streams.history.files import FileSource
        from turnfold.tables.ranking import Ranking

        ranking = Ranking(authorities) if authorities else Ranking()
        admitted = dict.fromkeys((*ranking.authorities, *also_admitted))
        batches = self.report.read(self.files, self.conversation_id, self.format, admitted)
        return FileSource(batches, ranking, self.report.reject, self.conversation_id, self.bar)


processes_option = click.option(
    "--processes",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many processes read Kafka. Default: one for each core.",
)


def with_history(
    conversation_help: str = CONVERSATION_HELP, needs_conversation: bool = False
) -> Callable[[Command], Command]:
    """Adds the files and the options that name history, and passes them to the command as `history`."""

    def decorate(command: Command) -> Command:
        @files_argument()
        @conversation_option(conversation_help, needs_conversation)
        @format_option
        @processes_option
        @with_settings
        @functools.wraps(command)
        def run(
            settings: Settings,
            files: tuple[str, ...],
            conversation_id: str | None,
            format: str | None,
            processes: int | None,
            **options: Any,
        ) -> None:
            command(history=History(settings, files, conversation_id, format, processes), **options)

        return run

    return decorate


def _point(_context: click.Context, _option: click.Parameter, text: str | None) -> "AsOf | None":
    from turnfold.streams.history.folding import AsOf

    try:
        return None if text is None else AsOf.of(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


as_of_option = click.option(
    "--as-of",
    metavar="SEQ|TIME",
    callback=_point,
    help="Stop each conversation at a seq, or at a time of admission such as 2026-01-31T14:02:00Z.",
)
