"""turnfold export"""

from pathlib import Path

import click

from turnfold.streams.cli.history import AUTHORITIES_HELP, History, with_history
from turnfold.streams.cli.options import authorities_option, json_option


@click.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@authorities_option(AUTHORITIES_HELP)
@json_option
@with_history("The conversation, for a file whose format names none. Default: the file's stem.")
def command(history: History, folder: Path, authorities: tuple[str, ...] | None, as_json: bool) -> None:
    """Write history to DIR as Parquet, from the files or else from the log topic.

    The tables are events, state_changes, conflicts, provenance, turns and messages. A second run adds
    what is new, and rewrites only the files whose rows changed or were erased.
    """
    from turnfold.streams.cli.render_json import print_records
    from turnfold.streams.history.export.folder import TABLE_NAMES
    from turnfold.streams.history.export.run import export_files
    from turnfold.streams.history.files import FileSource

    if history.conversation_id is not None and not history.files:
        raise click.UsageError("an export of the log holds every conversation; leave out --conversation")
    with history.open(authorities) as source:
        if isinstance(source, FileSource):
            source.only = None
            report = export_files(folder, source)
        else:
            from turnfold.streams.history.export.from_topic import export_topic

            report = export_topic(folder, source)
        history.bar.hide()
        if report.restarted:
            click.echo("The rules have changed since the last export, so it was written anew.", err=True)
        counts = [(name, report.added[name], report.removed[name]) for name in TABLE_NAMES]
        if as_json:
            print_records({"table": name, "added": added, "removed": gone} for name, added, gone in counts)
            return
        for name, added, gone in counts:
            line = f"{added:>12,} rows added to {click.format_filename(folder / name)}"
            click.echo(f"{line}, {gone:,} outdated or erased" if gone else line)
