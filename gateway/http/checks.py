"""The routes on which the gateway judges a body itself, and calls no upstream."""

from dataclasses import replace

from gateway.engine.check_call import Protocol, case_script
from gateway.engine.events import RequestHead
from gateway.engine.identity import HEADERS
from gateway.engine.litellm_guardrail import STREAMS_HEADER, LiteLlmGuardrail
from gateway.http.request import Refused, Request, canonical_path

_CHECK = "/_scoregate/v1/check"
_LITELLM = "/_scoregate/beta/litellm_basic_guardrail_api"

UNKNOWN_ROUTE = Refused(
    404, "unknown_route", f"there is no such route. Checks go to POST {_CHECK} or POST {_LITELLM}."
)


def is_check(request: Request) -> bool:
    """Whether a request to the gateway's own address is for one of these routes."""
    return "_scoregate" in request.target and canonical_path(request.target) in (_CHECK, _LITELLM)


def with_token(request: Request) -> Request:
    """Take an API key for the app's token. No provider is called, so it can be nothing else."""
    headers = request.headers
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    token = headers.get("x-scoregate-token") or headers.get("x-api-key")
    token = token or (bearer.strip() if scheme.lower() == "bearer" else "")
    return replace(request, headers={**headers, "x-scoregate-token": token})


def route(
    request: Request, app: str | None, guardrail: LiteLlmGuardrail
) -> tuple[RequestHead, Protocol] | Refused:
    """The head of a request for which `is_check` holds, and the protocol that reads its body."""
    if request.method != "POST":
        return Refused(405, "method_not_allowed", "a check is a POST with a JSON body.")
    headers = request.headers
    head = RequestHead(
        upstream="check",
        api=None,
        app=app,
        encoding=headers.get("content-encoding", ""),
        id_headers={name: headers[name] for name in HEADERS if name in headers},
    )
    if canonical_path(request.target) == _CHECK:
        return head, case_script
    return head, guardrail.protocol(headers.get(STREAMS_HEADER))
