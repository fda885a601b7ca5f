"""Telling whether a place in a text is inside the address of a Markdown or HTML image.

A client fetches such an address without a click, so a value restored there would go to its host.
Renderers differ, so in doubt a place counts as inside one.
"""

import re

_IN_TEXT = re.compile(
    r"(?P<inline>!\[[^\[\]`<\\]*\]\(|(?:background|image|content)[\w-]{0,20}\s?:[^;\n]{0,80}?url\()"
    r"|(?P<alt>!\[)|(?P<link>\]\()|(?P<blank>\n[ \t\r]*\n)"
    r"|(?P<tag><(?:img|image|feimage|source|video)(?![\w-]))",
    re.IGNORECASE,
)
_IN_TAG = re.compile(r"(?P<end>>)|(?<![\w:-])(?P<name>[\w:-]+)\s*=\s*(?P<quote>[\"']?)")
_IN_PARENTHESES = re.compile(r"\\.|[()<>]|\n[ \t\r]*\n", re.DOTALL)
_ADDRESS_ATTRIBUTE = re.compile(r"src|href|poster|style|background", re.IGNORECASE)
_VALUE_ENDS = {'"': re.compile('"'), "'": re.compile("'"), "": re.compile(r"(?=[\s>])")}
# A link definition that still runs at the end of the text. An image anywhere may refer to it.
_DEFINITION = re.compile(r"\]:[\s>]*+(<[^>\n]*+|\S*+)")
_REMOTE = re.compile(r"[/:\\&]")


class ImageAddresses:
    """Reads one text from start to end, and knows whether it has stopped inside an address."""

    def __init__(self, start: int = 0) -> None:
        self.position = start
        self._address: int | None = None
        self._definition: int | None = None
        """The start of the defined address in which the text read so far ends, if it does."""
        self._is_angled = self._is_remote = self._has_reference = False
        self._odd_alt = False  # An image has opened, whose description may hold brackets.
        self._in_tag = self._in_angles = False
        self._depth = 0
        self._ends: re.Pattern[str] | None = None

    def read(self, text: str) -> int | None:
        """Take the text after `position`. Returns the start of the address that it ends in."""
        at: int | None = 0
        while at is not None:
            if self._ends:
                at = self._read_to_end(self._ends, text, at)
            elif self._depth:
                at = self._read_parentheses(text, at)
            elif self._in_tag:
                at = self._read_tag(text, at)
            else:
                at = self._read_text(text, at)
        self.position += len(text)
        defined = self._read_definitions(text)
        return defined if self._address is None else self._address

    def _read_definitions(self, text: str) -> int | None:
        running, self._definition = self._definition, None
        # A short sample of the definition that was open keeps the work linear.
        opening = "" if running is None else "]:<" if self._is_angled else "]:x"
        for found in _DEFINITION.finditer(text := opening + text):
            if found.end() == len(text):
                goes_on = running is not None and found.start() == 0
                self._definition = running if goes_on else self.position - len(found[1])
                self._is_remote = (goes_on and self._is_remote) or bool(_REMOTE.search(found[1]))
                self._is_angled = found[1].startswith("<")
        # "[Customer]: Jane" has the same form, but names no host and follows no image.
        return self._definition if self._is_remote or self._has_reference else None

    def _read_text(self, text: str, at: int) -> int | None:
        if not (token := _IN_TEXT.search(text, at)):
            return None
        kind, end = token.lastgroup, token.end()
        if kind == "inline" or (kind == "link" and self._odd_alt):
            self._address, self._depth, self._in_angles = self.position + end, 1, False
        elif kind in ("alt", "blank"):
            self._odd_alt = kind == "alt"
            self._has_reference |= self._odd_alt
        self._in_tag = kind == "tag"
        return end

    def _read_parentheses(self, text: str, at: int) -> int | None:
        if not (token := _IN_PARENTHESES.search(text, at)):
            return None
        if token[0] in ("<", ">"):
            self._in_angles = token[0] == "<"
        elif token[0].startswith("\n"):
            self._depth = 0
        elif not self._in_angles:
            self._depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not self._depth:
            self._address = None
        return token.end()

    def _read_tag(self, text: str, at: int) -> int | None:
        if not (token := _IN_TAG.search(text, at)):
            return None
        if token["end"]:
            self._in_tag = False
        else:
            self._ends = _VALUE_ENDS[token["quote"]]
            if _ADDRESS_ATTRIBUTE.search(token["name"]):
                self._address = self.position + token.end()
        return token.end()

    def _read_to_end(self, ends: re.Pattern[str], text: str, at: int) -> int | None:
        end = ends.search(text, at)
        if not end:
            return None
        self._ends = self._address = None
        return end.end()
