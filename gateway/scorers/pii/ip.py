"""IP addresses. Only one that is routed on the internet can point to a person."""

from ipaddress import ip_address

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern
from gateway.scorers.pii.context import PLACEHOLDER, cued, preceding

_V4 = rf"{BOUNDARY}(\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?:[A-Za-z0-9]|\.\d)?"
# Every routed IPv6 address starts with 2 or 3, which keeps code such as `abc::def` out.
_V6 = rf"{BOUNDARY}([23][0-9A-Fa-f]{{3}}(?:::?[0-9A-Fa-f]{{1,4}}){{2,7}})(?:[A-Za-z0-9]|:\w)?"

_NUMBERED_THINGS = frozenset(
    [
        "version",
        "versions",
        "v",
        "ver",
        "release",
        "build",
        "section",
        "clause",
        "chapter",
        "firmware",
        "oid",
        "chrome",
    ]
)
# Public resolvers, and the addresses that tutorials make up.
_EVERYBODYS = frozenset(
    [
        "8.8.8.8",
        "8.8.4.4",
        "1.1.1.1",
        "1.0.0.1",
        "9.9.9.9",
        "208.67.222.222",
        "208.67.220.220",
        "1.2.3.4",
        "5.6.7.8",
        "2001:4860:4860::8888",
        "2001:4860:4860::8844",
        "2606:4700:4700::1111",
    ]
)


def _check(candidate: Candidate) -> float:
    text, before = candidate.text, preceding(candidate)
    if candidate.after or before.endswith("==") or (before[-1:] == "." and before[-2:-1].isdigit()):
        return 0.0
    try:
        address = ip_address(text)
    except ValueError:
        return 0.0
    if cued(candidate, _NUMBERED_THINGS, within=2):
        return 0.0
    if not address.is_global or address.is_multicast or text in _EVERYBODYS:
        return PLACEHOLDER
    # A whole network, or four single digits, which are more often a version or a section.
    return 0.4 if text.endswith(".0") or len(text) == len("1.2.3.4") else 0.75


PATTERNS = (Pattern("ip_address", _V4, _check), Pattern("ip_address", _V6, _check))
