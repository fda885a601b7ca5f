"""Keeping a client that follows a redirect inside the gateway."""

from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from gateway.policy.upstreams import Address, Upstreams, canonical_host

_FOLLOWED = (301, 302, 303, 307, 308)


class Redirect(NamedTuple):
    """What becomes of a response's Location header."""

    location: str | None = None
    """The header's new value, or None to leave it."""
    leads_away: bool = False
    """A client that follows the redirect goes around the gateway."""


def rewrite_redirect(
    url: str, status: int, location: str | None, by_base_url: bool, upstreams: Upstreams
) -> Redirect:
    """Point the response to a request for `url` back at the gateway, where that is needed."""
    if status not in _FOLLOWED or location is None:
        return Redirect()
    try:
        location = urljoin(url, location)
        target = Address.parse(location)
    except ValueError:
        return Redirect(leads_away=True)
    if not by_base_url:  # The client will come back through its proxy.
        return Redirect(leads_away=upstreams.at(target.host, target.port) is None)
    if path := gateway_path(location, upstreams):
        return Redirect(path)
    # The client would resolve a relative location against the gateway's address.
    return Redirect(location, leads_away=True)


def gateway_path(url: str, upstreams: Upstreams) -> str | None:
    """The path and query at which the gateway serves a URL, if it lies under an upstream's."""
    try:
        target = Address.parse(url)
    except ValueError:
        return None
    covering = [u for u in upstreams if u.address and _lies_under(target, u.address)]
    if not covering:
        return None
    upstream = max(covering, key=lambda upstream: len(upstream.prefix))
    query = urlsplit(url).query
    rest = target.path.removeprefix(upstream.prefix)
    return f"/{upstream.name}{rest}{'?' if query else ''}{query}"


def _lies_under(target: Address, base: Address) -> bool:
    return (
        (target.scheme, target.port) == (base.scheme, base.port)
        and canonical_host(target.host) == canonical_host(base.host)
        and f"{target.path}/".startswith(f"{base.path}/")
    )
