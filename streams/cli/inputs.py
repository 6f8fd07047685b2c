"""What every command that reads files shares: its options, and how it reports what it could not read."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import click

from turnfold.streams.cli.options import Command
from turnfold.streams.sources.batch import Batch, Rejection, printable
from turnfold.streams.sources.opening import check_readable, name_of
from turnfold.streams.sources.reading import FORMATS, read_file

DONE_WITH_REJECTIONS = 1
SKIPPED_TYPES_SHOWN = 3


def files_argument(required: bool = False) -> Callable[[Command], Command]:
    """`files`: paths as they were typed, each known to exist before the first is read."""

    def check(_context: click.Context, _argument: click.Parameter, files: tuple[str, ...]) -> tuple[str, ...]:
        for file in files:
            check_readable(file)
        return files

    metavar = "FILE..." if required else "[FILE...]"
    kind = click.Path(allow_dash=True, readable=False)
    return click.argument("files", nargs=-1, required=required, metavar=metavar, type=kind, callback=check)


format_option = click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="What the files hold. Default: known by their shape.",
)


def conversation_option(
    help: str = "The conversation, for a format that names none. Default: the file's stem.",
    required: bool = False,
) -> Callable[[Command], Command]:
    """`conversation_id`."""
    return click.option("--conversation", "conversation_id", metavar="ID", required=required, help=help)


@dataclass
class InputReport:
    """Prints each rejection as it comes, on standard error, and keeps the counts for the end."""

    rejected: int = 0
    skipped: Counter[str] = field(default_factory=Counter)

    def read(
        self,
        files: Sequence[str],
        conversation_id: str | None = None,
        format: str | None = None,
        authorities: Collection[str] | None = None,
    ) -> Iterator[Batch]:
        """The batches of all the files, their rejections already reported."""
        for file in files:
            yield from self.watch(file, read_file(file, conversation_id, format, authorities=authorities))

    def watch(self, file: str, batches: Iterator[Batch]) -> Iterator[Batch]:
        is_empty = True
        for batch in batches:
            is_empty = False
            yield self.note(batch)
        if is_empty:
            click.echo(printable(f"turnfold: {name_of(file)} is empty"), err=True)

    def note(self, batch: Batch) -> Batch:
        self.skipped.update(batch.skipped)
        for rejection in batch.rejections:
            self.reject(*rejection)
        return batch

    def reject(self, file: str, line: int, reason: object) -> None:
        """Also for what is refused after reading, such as an id that was used before."""
        self.rejected += 1
        # Through sys.stderr as it is now, which a progress bar replaces so as to stay below the text.
        print(Rejection(file, line, str(reason)), file=sys.stderr)

    def summarize(self, done: str, count: int, as_json: bool) -> None:
        """One line on standard output, such as `Sent 12 events; 1 rejected`."""
        if as_json:
            click.echo(json.dumps({done: count, "rejected": self.rejected, "skipped": self.skipped}))
            return
        clauses = [f"{done.capitalize()} {count:,} event{'' if count == 1 else 's'}"]
        if self.rejected:
            clauses.append(f"{self.rejected:,} rejected")
        if self.skipped:
            types = [f"{type} {count:,}" for type, count in self.skipped.most_common(SKIPPED_TYPES_SHOWN)]
            more = ", ..." if len(self.skipped) > len(types) else ""
            clauses.append(f"{self.skipped.total():,} skipped ({', '.join(types)}{more})")
        click.echo(printable("; ".join(clauses)))

    def exit_if_rejected(self) -> None:
        if self.rejected:
            raise click.exceptions.Exit(DONE_WITH_REJECTIONS)
