"""Who is calling, and where they may go."""

import base64
from dataclasses import dataclass, field

from gateway.http.request import Refused, Request
from gateway.policy.policy import Policy
from gateway.policy.upstreams import canonical_host, host_matches

CREDENTIAL_HEADERS = ("proxy-authorization", "x-scoregate-token")
"""The headers that `identify` reads. A driver removes them from every request."""
RUN_PREFIX = "scoregate-exec-"
"""A proxy user name that starts with this names a run of `scoregate exec`."""

_WEB_PORTS = (80, 443)


@dataclass(frozen=True, slots=True)
class Caller:
    """Who sent a request, as far as its credentials show."""

    app: str | None = None
    run: str | None = None
    """The run of `scoregate exec` that the request belongs to."""
    token: str = field(default="", repr=False)


def identify(
    request: Request, policy: Policy, tunnel: Caller | None, as_proxy: bool, exposed: bool
) -> Caller | Refused:
    """Check a request's credentials. Those that opened its `tunnel` come first.

    `as_proxy` chooses 407 over 401. An `exposed` gateway listens beyond loopback and needs a token.
    """
    user, password = _proxy_credentials(request.headers.get("proxy-authorization", ""))
    run = user if user.startswith(RUN_PREFIX) else None
    # Some clients send no user name without a password, so a run with no token repeats its name.
    given = ("" if password == run else password, request.headers.get("x-scoregate-token", ""))
    tunnel = tunnel or Caller()
    # A tunnel's token is checked each time, since a reload can withdraw it.
    tokens = [token for token in (tunnel.token, *given) if token]
    # With no apps, no rule depends on who calls, and credentials are meant for something else.
    apps = [policy.app_for(token) for token in tokens if policy.apps]
    status = 407 if as_proxy else 401
    if None in apps:
        return Refused(status, "wrong_token", "this token does not belong to any app.")
    app = next(iter(apps), None)
    if app is None and exposed:
        advice = "send an app's token as the proxy password, or in x-scoregate-token."
        return Refused(status, "token_required", advice)
    return Caller(app, tunnel.run or run, tokens[0] if app else "")


def check_destination(request: Request, policy: Policy) -> Refused | None:
    """Check each host that a request names, since a shared front end follows the Host header."""
    hosts = (request.host, *(host for host, _ in request.authorities))
    return next(filter(None, (check_reach(policy, host, request.port) for host in hosts)), None)


def check_reach(policy: Policy, host: str, port: int) -> Refused | None:
    """An exposed gateway relays only to upstreams and to the policy's `tunnel_hosts`."""
    host = canonical_host(host)
    patterns = list(policy.tunnel_hosts)
    for upstream in policy.upstreams:
        address = upstream.address
        if address and (canonical_host(address.host), address.port) == (host, port):
            return None
        patterns += upstream.hosts
    for pattern in patterns:
        names_port = not host_matches(pattern, host, 0)
        if host_matches(pattern, host, port) and (names_port or port in _WEB_PORTS):
            return None
    problem = f"{host}:{port} is neither an upstream nor in the policy's tunnel_hosts."
    return Refused(403, "host_not_allowed", problem)


def _proxy_credentials(header: str) -> tuple[str, str]:
    scheme, _, value = header.strip().partition(" ")
    if scheme.lower() != "basic":
        return "", value.strip() or scheme
    try:
        user, colon, password = base64.b64decode(value).decode().partition(":")
    except ValueError:
        return "", header
    return (user, password) if colon else ("", header)
