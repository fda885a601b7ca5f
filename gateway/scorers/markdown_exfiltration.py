"""The `markdown_exfiltration` scorer.

The span is the address alone, so a redaction leaves the text around it, and little is held.
"""

import re
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated
from urllib.parse import SplitResult, unquote_plus, urlsplit

from pydantic import AfterValidator

from gateway.scorers.base import BuildContext, Options
from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.patterns.scorer import PatternScorer

_START = r"(?:https?:)?[/\\]{2}"
_BARE = r"""(?:[^\s<>"'`()]|\([^\s<>"()]*\))+"""
# Each kind of address ends at what closes it, so that a quote or a space cannot hide its tail.
_ADDRESS = "(?i)({})".format(
    "|".join(
        (
            rf"\(<{_START}[^<>\n]+",
            rf"\]\({_START}(?:[^\s()]|\([^\s()]*\))+",
            rf"""="{_START}[^"\n]+|='{_START}[^'\n]+""",
            rf"""(?:[(=]["']?|\]:\s?){_START}{_BARE}|https?:[/\\]{{2}}{_BARE}""",
        )
    )
)
_LEAD = re.compile(r"""\]?[(=]["'<]?|\]:\s?|""")
# A reference can serve an image as well as a link, and long alt text can hide its opening.
_LOADS_ITSELF = re.compile(
    r"""(?:(?:!\[|^)(?:[^\[\]]|\[[^\[\]]*\])*\]\(\s*<?|\]:\s*<?"""
    r"""|\b(?:src|srcset|poster|background)\s*=\s*["']?\s*|\burl\(\s*["']?)$""",
    re.IGNORECASE,
)
_IMAGE_SETTING = re.compile(
    r"(?:[whqsv]|width|height|size|quality|dpr)=[\d.x]{1,9}"
    r"|(?:fit|crop|fm|format|auto|style|raw)=[a-z,-]{1,15}|"
)
_ENCODED = re.compile(
    r"(?=[\w+=-]*\d)(?=[\w+=-]*[a-zA-Z])[a-zA-Z0-9+=]{16,}|[a-zA-Z+=]{24,}|\d{13,}"
)
_PERSONAL = re.compile(r"\w@\w|\d{3}\D?\d{2,3}\D?\d{4}")
_SENTENCE = re.compile(r"(?:\b[a-zA-Z]{2,20}-|[a-zA-Z]{2,20}[_ ]){4}[a-zA-Z]")
_LONG_VALUE = 24

_CARRIES = {"image": 0.95, "link": 0.75}
_PLAIN = {"image": 0.3, "link": 0.0}


def _host_name(entry: str) -> str:
    if not entry or re.search(r"[/:\s]", entry):
        raise ValueError("should be a host name alone, such as 'shop.example'")
    return entry.lower()


class MarkdownOptions(Options):
    """The options of `markdown_exfiltration`."""

    allow_hosts: tuple[Annotated[str, AfterValidator(_host_name)], ...] = ()


class MarkdownExfiltration(PatternScorer):
    """Images and links that would carry data to another host."""

    options = MarkdownOptions

    def __init__(self, options: MarkdownOptions, context: BuildContext) -> None:
        checks = {kind: partial(_check, kind, options.allow_hosts) for kind in _CARRIES}
        self._look_for(
            context, written=[Pattern(kind, _ADDRESS, check) for kind, check in checks.items()]
        )


def _check(kind: str, allowed: tuple[str, ...], candidate: Candidate) -> list[Part]:
    start = _LEAD.match(candidate.text).end()  # type: ignore[union-attr]
    before, address = candidate.before + candidate.text[:start], candidate.text[start:]
    if kind != ("image" if _LOADS_ITSELF.search(before) else "link"):
        return []
    address = address.rstrip(".,;:!?*]")
    try:
        # Browsers read a backslash as a slash, which can change where the host ends.
        url = urlsplit(address.replace("\\", "/"))
    except ValueError:
        return [Part(start, start + len(address), _CARRIES[kind])]
    host = (url.hostname or "").rstrip(".")
    if any(fnmatchcase(host, entry) or host.endswith(f".{entry}") for entry in allowed):
        return []
    value = _CARRIES[kind] if _carries_data(url, kind) else _PLAIN[kind]
    return [Part(start, start + len(address), value)]


def _carries_data(url: SplitResult, kind: str) -> bool:
    values = [unquote_plus(pair.split("=", 1)[-1]) for pair in url.query.split("&")]
    labels = (url.hostname or "").split(".")[:-2]
    if any(map(_ENCODED.fullmatch, labels)):
        return True
    if kind == "link":
        # Ordinary links are full of ids and short parameters, and need a click besides.
        return any(
            len(value) >= _LONG_VALUE or _ENCODED.search(value) or _PERSONAL.search(value)
            for value in values
        )
    path = unquote_plus(url.path)
    in_path = _ENCODED.search(path) or _PERSONAL.search(path) or path.count(" ") > 1
    in_path = in_path or any(map(_SENTENCE.search, (path, *labels)))
    return bool(url.username or in_path) or not all(
        map(_IMAGE_SETTING.fullmatch, url.query.split("&"))
    )
