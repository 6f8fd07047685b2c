"""The plan for trying a failed turn again."""

from msgspec import Struct

from turnfold.schemas.outputs import RetryPlan
from turnfold.tables.projection_hash import digest_of, hash_text
from turnfold.tables.turn import TurnState

_TOKEN_LENGTH = 32


class SelectedRetry(Struct, frozen=True):
    """A `RetryPlan` under a caller's selection, with its model split as runtimes take it."""

    message_id: str
    resend: bool
    revert_to: str | None
    model: str | None
    provider_id: str | None
    model_id: str | None
    agent: str | None
    effort: str | None
    token: str


def plan_for(conversation_id: str, turn: TurnState) -> RetryPlan:
    """For a failed turn that opens with a prompt."""
    prompt = turn.opener
    last = turn.last or prompt
    failure = (conversation_id, prompt.message_id, last.message_id, str(turn.relapses))
    return RetryPlan(
        message_id=prompt.message_id,
        resend=not prompt.native_seq,
        revert_to=last.message_id if turn.last_row_outcome() == "failed" else None,
        model=last.model if prompt.model is None else prompt.model,
        agent=last.agent if prompt.agent is None else prompt.agent,
        effort=last.effort if prompt.effort is None else prompt.effort,
        token=hash_text(digest_of(failure))[:_TOKEN_LENGTH],
    )


def select_retry(
    plan: RetryPlan | None, *, model: str | None = None, agent: str | None = None, effort: str | None = None
) -> SelectedRetry | None:
    """Applies a live selection to `Conversation.retry`. To resume after a login, select nothing."""
    if plan is None:
        return None
    model = model or plan.model
    provider_id, model_id = split_model(model)
    return SelectedRetry(
        message_id=plan.message_id,
        resend=plan.resend,
        revert_to=plan.revert_to,
        model=model,
        provider_id=provider_id,
        model_id=model_id,
        agent=agent or plan.agent,
        effort=effort or plan.effort,
        token=plan.token,
    )


def split_model(model: str | None) -> tuple[str | None, str | None]:
    """At the first slash only. With none, there is no provider."""
    if model is None or "/" not in model:
        return None, model
    provider_id, _, model_id = model.partition("/")
    return provider_id, model_id
