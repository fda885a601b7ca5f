"""Keeping a client that follows a redirect inside the gateway."""

from urllib.parse import urljoin, urlsplit

from mitmproxy import http

from gateway.policy.upstreams import Address, Upstreams, canonical_host

_FOLLOWED = (301, 302, 303, 307, 308)


def rewrite_redirect(
    request: http.Request, response: http.Response, by_base_url: bool, upstreams: Upstreams
) -> bool:
    """Point a redirect back at the gateway where that is needed. False if it leads away."""
    if response.status_code not in _FOLLOWED or "location" not in response.headers:
        return True
    try:
        location = urljoin(request.url, response.headers["location"])
        target = Address.parse(location)
    except ValueError:
        return False
    if not by_base_url:  # The client will come back through its proxy.
        return upstreams.at(target.host, target.port) is not None
    covering = [u for u in upstreams if u.address and _lies_under(target, u.address)]
    if not covering:
        # A relative one would otherwise be resolved against the gateway's address.
        response.headers["location"] = location
        return False
    upstream = max(covering, key=lambda upstream: len(upstream.prefix))
    query = urlsplit(location).query
    rest = target.path.removeprefix(upstream.prefix)
    response.headers["location"] = f"/{upstream.name}{rest}{'?' if query else ''}{query}"
    return True


def _lies_under(target: Address, base: Address) -> bool:
    return (
        (target.scheme, target.port) == (base.scheme, base.port)
        and canonical_host(target.host) == canonical_host(base.host)
        and f"{target.path}/".startswith(f"{base.path}/")
    )
