"""Decides whether to believe a GitHub webhook."""

import hmac

from aiohttp import web

from turnfold.schemas.events import Claim
from turnfold.schemas.rejection import Rejected
from turnfold.streams.sources.github import read_delivery
from turnfold.streams.web.problems import Problem

SIGNATURE = "X-Hub-Signature-256"


def secret_for(secret: str, conversation_id: str) -> str:
    """GitHub signs the body and not the URL. This secret fits one conversation, so it can be handed out."""
    # The label keeps it apart from the signature of any payload, which starts with "{" or "payload=".
    return _signed(secret, f"conversation:{conversation_id}".encode())


def _signed(secret: str, message: bytes) -> str:
    return hmac.new(secret.encode(), message, "sha256").hexdigest()


def require_signature(request: web.BaseRequest, secret: str | None) -> str:
    """What can be refused before the body is read. Returns the secret."""
    if not secret:
        raise Problem(403, "this worker takes no webhooks; give it TURNFOLD_GITHUB_SECRET")
    if SIGNATURE not in request.headers:
        raise Problem(401, "the delivery is not signed; give the webhook a secret", SIGNATURE)
    return secret


def signed_claim(request: web.BaseRequest, body: bytes, secret: str, conversation_id: str) -> Claim | None:
    """None for a delivery that holds no state. A signed body is only ever read as GitHub's."""
    given = request.headers[SIGNATURE].encode(errors="replace")
    secrets = secret, secret_for(secret, conversation_id)
    if not any(hmac.compare_digest(given, f"sha256={_signed(each, body)}".encode()) for each in secrets):
        raise Problem(401, "the signature does not match; check the webhook's secret", SIGNATURE)
    try:
        return read_delivery(
            body,
            conversation_id,
            request.headers.get("X-GitHub-Delivery"),
            request.headers.get("X-GitHub-Event"),
        )
    except Rejected as rejected:
        raise Problem(413 if rejected.code == "too_large" else 400, rejected.reason, "body") from None
