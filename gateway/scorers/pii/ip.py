"""IP addresses. Only one that is routed on the internet can point to a person."""

import re
from ipaddress import ip_address

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern
from gateway.scorers.pii.context import PLACEHOLDER, cued, in_drawing, preceding, words

_HEX = "[0-9A-Fa-f]"
_V4 = rf"{BOUNDARY}(\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?:[A-Za-z0-9]|\.\d)?"
# Every routed IPv6 address starts with 2 or 3, which keeps code such as `abc::def` out. Any other
# must have all eight groups.
_V6 = (
    rf"{BOUNDARY}([23]{_HEX}{{3}}(?:::?{_HEX}{{1,4}}){{2,7}}|{_HEX}{{3,4}}(?::{_HEX}{{1,4}}){{7}})"
    r"(?:[A-Za-z0-9]|:\w)?"
)

_NUMBERED_THINGS = words(
    "version versions v ver release build section clause chapter paragraph firmware oid chrome"
    " driver kernel patch update upgrade identifier"
)
_RELEASE_TALK = words(
    "version versions release released upgrade upgraded upgrading downgrade downgraded bump bumped"
    " install installed pin pinned requires changelog update updated package sdk section rule"
    " fixed patched since affects affected deprecated introduced shipped ships supports compatible"
)
_NETWORK_TALK = words(
    "ip ips ipv address addr host server client dns record firewall gateway proxy route ping ssh"
    " allow block blocked deny login connection connect traffic request peer node src dst remote"
)
_OBJECT_IDS = ("1.3.", "2.5.")
_HEADING = re.compile(r"(?:\A|\n)#{1,6} \[?\Z")
_CUES = words("ip ips ipv address addr host server client")
# A requirement's `>=`, a product's `Name/`, a package's `name-`, or the rest of a dotted number.
_VERSION_MARK = re.compile(r"(?:[=<>~]=|\b[A-Z][a-z]\w*/|[a-z]{3}-|\d\.|§ ?)\Z")
_MORE_GROUPS = re.compile(rf"\b{_HEX}{{1,4}}:\Z")
# Public resolvers, and the addresses that tutorials make up.
_EVERYBODYS = words(
    "8.8.8.8 8.8.4.4 1.1.1.1 1.0.0.1 9.9.9.9 149.112.112.112 208.67.222.222 208.67.220.220"
    " 2001:4860:4860::8888 2001:4860:4860::8844 2606:4700:4700::1111 2606:4700:4700::1001"
    " 1.2.3.4 5.6.7.8 9.10.11.12 12.34.56.78 123.45.67.89 11.22.33.44 10.20.30.40 98.76.54.32"
    " 123.123.123.123 111.111.111.111 93.184.216.34"
)


def _check(candidate: Candidate) -> float:
    text = candidate.text
    lead = _MORE_GROUPS if ":" in text else _VERSION_MARK
    if candidate.after or lead.search(preceding(candidate)[-24:]) or in_drawing(candidate):
        return 0.0
    try:
        address = ip_address(text)
    except ValueError:
        return 0.0
    has_cue = cued(candidate, _CUES, within=1)
    if not has_cue and cued(candidate, _NUMBERED_THINGS, within=2):
        return 0.0
    if not address.is_global or address.is_multicast or text in _EVERYBODYS:
        return PLACEHOLDER
    if address.version == 6:
        return 0.75
    # A whole network, or small numbers, which are more often a version or a section.
    first, second, third, _ = address.packed
    if max(address.packed) < 10 or (first < 20 and second == 0) or text.startswith(_OBJECT_IDS):
        doubtful = not cued(candidate, _CUES, within=3)
    else:
        introduced = cued(candidate, _RELEASE_TALK) or _HEADING.search(candidate.before)
        small = max(first, second) < 32 if introduced else max(first, second, third) < 16
        doubtful = small and not cued(candidate, _NETWORK_TALK)
    return 0.4 if text.endswith(".0") or doubtful else 0.75


PATTERNS = (Pattern("ip_address", _V4, _check), Pattern("ip_address", _V6, _check))
