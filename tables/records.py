"""Rows and turns as consumers see them."""

from turnfold.schemas.outputs import Outcome, RetryPlan, TranscriptRow, Turn
from turnfold.tables.row import UNPLACED, Row
from turnfold.tables.turn import TurnState


def row_record(row: Row, turn: TurnState) -> TranscriptRow:
    # The dot sorts below every digit, so a row stays ahead of a turn whose id merely extends its own.
    sort_key = turn.sort_key if row is turn.opener else f"{turn.sort_key}.{row.sort_key()}"
    return TranscriptRow(
        row.role,
        row.turn_id,
        sort_key,
        not row.native_seq,
        row.parent_id,
        row.created_at,
        row.queued_at,
        row.completed_at,
        row.finish,
        row.error,
        row.stopped,
        row.model,
        row.agent,
        row.effort,
        row.cost,
        row.input_tokens,
        row.output_tokens,
    )


def turn_record(
    conversation_id: str,
    seq: int,
    reducer_version: str,
    turn: TurnState,
    outcome: Outcome,
    retry: RetryPlan | None,
) -> Turn:
    opener, ending = turn.opener, turn.ending
    last = turn.last or opener
    error, ended_at = (None, None) if ending is None else (ending.error, ending.time)
    if turn.own is not None and turn.last_row_outcome():
        error = last.error or error
        ended_at = last.error_at if last.completed_at is None else last.completed_at
    cost, input_tokens, output_tokens = turn.usage.totals()
    return Turn(
        conversation_id,
        seq,
        reducer_version,
        opener.message_id,
        turn.sort_key,
        outcome,
        error if outcome == "failed" else None,
        retry if retry is not None and retry.message_id == opener.message_id else None,
        last.model or opener.model,
        last.agent or opener.agent,
        # A file's event with no time at all counts at 0, which is no time to show.
        opener.place if 0 != opener.place < UNPLACED else None,
        ended_at or None,
        turn.steps,
        turn.retries,
        cost,
        input_tokens,
        output_tokens,
    )
