"""Snapshots for people: turns and their outcomes, subjects and their states, conflicts, stale replies."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from rich.console import Console, RenderableType
from rich.text import Text

from turnfold.streams.cli.render_text import (
    OUTCOME_STYLES,
    Indented,
    Json,
    counted,
    duration,
    excerpt,
    moment,
    plain,
    states,
    subject_name,
    table,
    terminal,
)

IN_FULL_MAX = 20
"""With more conversations than this, each gets one line."""
ROWS_MAX = 200
WIDE = 110
"""A terminal with room for times."""
PROMPT_CHARACTERS = 72
ERROR_CHARACTERS = 160


def show_snapshots(
    snapshots: Iterable[Json], console: Console | None = None, transcript: bool = False
) -> None:
    console, rest = console or terminal(), iter(snapshots)
    first = list(islice(rest, IN_FULL_MAX + 1))
    in_full, count = transcript or len(first) <= IN_FULL_MAX, 0
    for count, snapshot in enumerate(chain(first, rest), 1):
        if not in_full:
            console.print(Text("  ").join([_heading(snapshot), *_tallies(snapshot)]), soft_wrap=True)
            continue
        if count > 1:
            console.print()
        console.print(_heading(snapshot), soft_wrap=True)
        if not snapshot["watermark"]:
            console.print("  None had been admitted by then, whenever they were observed.", style="dim")
        for section in chain(_sections(snapshot, console.width), _transcript(snapshot) if transcript else ()):
            console.print(section)
    if not in_full:
        console.print(f"\n{counted(count, 'conversation')}. Add --conversation ID to see one.", style="dim")
    elif not count:
        console.print("No conversations.", style="dim")


def _heading(snapshot: Json) -> Text:
    stale = sum(bool(record["stale_subjects"]) for record in snapshot["provenance"])
    flags = [
        ("busy", "cyan", snapshot["busy"]),
        ("needs attention", "bold red", snapshot["attention"]),
        ("reverted", "yellow", snapshot["reverted"]),
        (counted(snapshot["open_conflicts"], "open conflict"), "bold red", snapshot["open_conflicts"]),
        (f"{stale} stale {'reply' if stale == 1 else 'replies'}", "yellow", stale),
    ]
    return Text("  ").join(
        [
            plain(snapshot["conversation_id"], "bold"),
            Text(counted(snapshot["watermark"], "event"), "dim"),
            *(Text(flag, style) for flag, style, holds in flags if holds),
        ]
    )


def _tallies(snapshot: Json) -> Iterator[Text]:
    for outcome, count in Counter(turn["outcome"] for turn in snapshot["turns"]).items():
        yield Text(f"{count} {outcome}", OUTCOME_STYLES[outcome])
    if snapshot["subjects"]:
        yield Text(counted(len(snapshot["subjects"]), "subject"))


def _sections(snapshot: Json, width: int) -> Iterator[RenderableType]:
    turns, subjects = snapshot["turns"], snapshot["subjects"]
    if turns:
        yield from _left_out(turns, "earlier turn")
        yield _turns(snapshot)
    if turns and subjects:
        yield ""
    if subjects:
        yield _subjects(snapshot, width)
        yield from _left_out(subjects, "more subject")
    elif snapshot["claims"]:
        yield Text(f"  {counted(len(snapshot['claims']), 'claim')}, none of which sets a state", "dim")


def _left_out(rows: list[Json], noun: str) -> Iterator[Text]:
    if len(rows) > ROWS_MAX:
        yield Text(f"  … {counted(len(rows) - ROWS_MAX, noun)}; --json has all", "dim")


def _turns(snapshot: Json) -> RenderableType:
    rows = {row["message_id"]: row for row in snapshot["transcript"]}
    stale: defaultdict[str, list[Json]] = defaultdict(list)
    for record in snapshot["provenance"]:
        if record["stale_subjects"] and record["message_id"] in rows:
            stale[rows[record["message_id"]]["turn_id"]].append(record)
    lines: list[list[Text | str]] = []
    for number, turn in list(enumerate(snapshot["turns"], 1))[-ROWS_MAX:]:
        started, ended = turn["started_at"], turn["ended_at"]
        notes = [_prompt(turn, rows.get(turn["turn_id"])), *_notes(turn, stale[turn["turn_id"]])]
        lines.append(
            [
                str(number),
                Text(turn["outcome"], OUTCOME_STYLES[turn["outcome"]]),
                str(turn["steps"] or ""),
                duration(ended - started) if started and ended and ended >= started else "",
                # The provider says little, and the line is short.
                excerpt((turn["model"] or "").split("/", 1)[-1], 24, "dim"),
                Text("\n").join(notes),
            ]
        )
    return table(
        dict.fromkeys(("turn", "outcome", "steps", "took", "model"), False) | {"prompt": True}, lines
    )


def _prompt(turn: Json, opener: Json | None) -> Text:
    if opener and opener["role"] == "user":
        for part in opener["parts"]:
            if part["part_type"] == "text" and part["text"]:
                return excerpt(part["text"], PROMPT_CHARACTERS)
    return plain(f"({turn['turn_id']})", "dim")


def _notes(turn: Json, stale: list[Json]) -> Iterator[Text]:
    if error := turn["error"]:
        yield excerpt(_error(error), ERROR_CHARACTERS, "red")
    if turn["retries"]:
        yield Text(f"retried {counted(turn['retries'], 'time')}", "dim")
    if turn["retry"]:
        yield Text("can be retried", "cyan")
    if stale:
        names = dict.fromkeys(f"{s['type']} {s['id']}" for record in stale for s in record["stale_subjects"])
        more = f" and {len(stale) - 1} more" if len(stale) > 1 else ""
        changed = excerpt(", ".join(names), ERROR_CHARACTERS).plain
        yield plain(f"stale reply {stale[-1]['message_id']}{more}: {changed} changed under it", "yellow")


def _error(error: Json) -> str:
    return ": ".join(filter(None, (error["name"], error["message"])))


def _subjects(snapshot: Json, width: int) -> RenderableType:
    claims = {claim["event_id"]: claim for claim in snapshot["claims"]}
    counts = Counter((c["subject"]["type"], c["subject"]["id"]) for c in snapshot["claims"] if c["subject"])
    # Conflicts come first, so that a long list cannot hide one.
    shown = sorted(snapshot["subjects"], key=lambda subject: subject["status"] == "current")[:ROWS_MAX]
    lines: list[list[Text | str]] = []
    for subject in shown:
        winner = claims[subject["event_ids"][-1]]
        version = "" if winner["version"] is None else f" v{winner['version']}"
        lines.append(
            [
                subject_name(subject),
                states(subject["states"]),
                plain(winner["authority"] + version),
                Text(moment(winner["time"]) if width >= WIDE else "", "dim"),
                str(counts[subject["type"], subject["id"]]),
            ]
        )
    return table({"subject": True, "state": True, "said by": True, "at": False, "claims": False}, lines)


def _transcript(snapshot: Json) -> Iterator[RenderableType]:
    for row in snapshot["transcript"]:
        role = Text(row["role"], "bold blue" if row["role"] == "user" else "bold")
        queued = " (not echoed yet)" if row["synthetic"] else ""
        yield Text.assemble("\n  ", role, " ", plain(row["message_id"] + queued, "dim"))
        for text in _parts(row):
            yield Indented(text, 4)


def _parts(row: Json) -> Iterator[Text]:
    for part in row["parts"]:
        if part["part_type"] == "text":
            yield Text("\n").join(map(plain, (part["text"] or "").expandtabs(4).splitlines()))
        elif part["part_type"] not in ("step-start", "step-finish"):
            label = " ".join(filter(None, (part["part_type"], part["status"])))
            yield excerpt(f"[{label}] {part['text'] or part['url'] or part['data'] or ''}", 100, "dim")
    if row["error"]:
        yield Text("stopped", "dim") if row["stopped"] else plain(_error(row["error"]), "red")
