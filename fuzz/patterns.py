"""A pattern is refused with a `PatternError`, or matches what RE2 matches, however text is cut.

An input is a pattern, a line's end, and a text.
"""

from gateway.scorers.patterns.compiled import CompiledPattern
from gateway.scorers.patterns.native import ANYWHERE, PatternError, matcher
from gateway.scorers.patterns.pattern import Pattern

WORDS = rb"""
    (?i) (?s: (?m) (?U) (?-i: (?: (?P<n> (?<n> ( ) | * +? ?? {2} {0} {1,3} {2,} {,2} {01} ^ $ . \A
    \z \b \B \Q \E \d \W \pL \p{Greek} \PN \x41 \x{e9} \101 \0 [^ [] ] [[:alpha:]] [: :] a-z \\
""".split()


def seeds() -> list[bytes]:
    return [
        b"SHOP-\\d{2,4}\\b\nSHOP-12 SHOP-12345",
        b"(?i)(?:ab|a)+?c$\nABac\nabc",
        b"[]a[:digit:]-]\\Q.*\\E(?P<n>\\x41|\\101)\n].*A",
        "(?m)^\\pL{2}(?s:.)\né\u03b1\nab ".encode(),
    ]


def check(data: bytes) -> None:
    source, _, text = data.decode(errors="ignore").partition("\n")
    if len(source) > 60:  # Long ones find nothing more, and take seconds to compile.
        return
    try:
        compiled = CompiledPattern(Pattern("fuzz", source))
    except PatternError:
        return
    text = text[:60] + source
    whole, as_written = text.encode(), matcher(source)
    expected, position = [], 0
    while (span := as_written(ANYWHERE, whole, position, len(whole))[0])[0] >= 0:
        expected.append(span)
        position = span[1]
    assert [match[:2] for match in compiled.search(whole, 0, True)[0]] == expected
    found, position = [], 0
    for end in range(len(text) + 1):
        matches, position = compiled.search(text[:end].encode(), position, end == len(text))
        found += [match[:2] for match in matches]
    assert found == expected, "it depends on how the text is cut"
