"""The `keywords` scorer."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from gateway.scorers.base import BuildContext, Options
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.pattern import Candidate, Pattern
from gateway.scorers.patterns.scorer import PatternScorer

CATEGORY = "keyword"
SHORTEST_FUZZY = 5
"""The fewest letters for fuzzy matching: one typo makes a shorter word into too many others."""

_GAP = r"[\s\x{A0}\x{2010}-\x{2015}._*/|+,·-]"
_LETTER = r"[0-9a-z\x{C0}-\x{1FFF}]"
_WORD_END = r"(?:[^0-9a-z\x{C0}-\x{1FFF}]|$)"
_CODE = r"[a-z0-9]+(?:[-_][a-z0-9]+)*"
_LOOKALIKES = {"a": "4@", "e": "3", "i": "1!", "l": "1", "o": "0", "s": "5$", "t": "7"}
_UNSPACED = re.compile("[\u0e00-\u0eff\u2e80-\ud7af]")
_ENDS_IN_WORD = re.compile(r"(?<!\\)[0-9A-Za-z\xc0-\u1fff]$|\\[^nrt\W]$")


def _has_letters(entry: str) -> str:
    if not any(map(str.isalnum, entry)):
        raise ValueError("should have at least one letter or digit")
    return unicodedata.normalize("NFKC", entry).strip()  # The text is folded too.


class KeywordsOptions(Options):
    """The options of `keywords`."""

    words: tuple[Annotated[str, AfterValidator(_has_letters)], ...] = ()
    prefixes: tuple[Annotated[str, AfterValidator(_has_letters)], ...] = ()
    fuzzy: bool = False
    allow: Allow = ()

    @model_validator(mode="after")
    def _has_something(self) -> Self:
        if not (self.words or self.prefixes):
            raise ValueError("needs 'words' or 'prefixes'")
        return self


class Keywords(PatternScorer):
    """Deny lists, canaries, and codes that rotate behind a fixed prefix."""

    options = KeywordsOptions
    decodes = False

    def __init__(self, options: KeywordsOptions, context: BuildContext) -> None:
        self._look_for(context, folded=_patterns(options), allow=options.allow)


def _patterns(options: KeywordsOptions) -> Iterator[Pattern]:
    words = sorted(set(options.words), key=lambda word: (-len(word), word))
    # Chinese, Japanese, Korean and Thai put no space around a word.
    if spaced := [_word(w, options.fuzzy) for w in words if not _UNSPACED.search(w)]:
        yield Pattern(CATEGORY, f"(?i)({'|'.join(spaced)}){_WORD_END}", _starts_a_word)
    if unspaced := [_word(w, False) for w in words if _UNSPACED.search(w)]:
        yield Pattern(CATEGORY, f"(?i){'|'.join(unspaced)}")
    if codes := [_code(prefix, options.fuzzy) for prefix in options.prefixes]:
        yield Pattern(CATEGORY, f"(?i)({'|'.join(codes)})", _starts_a_word)


def _starts_a_word(candidate: Candidate) -> float:
    return 0.0 if _ENDS_IN_WORD.search(candidate.before[-2:]) else 1.0


def _atom(character: str, fuzzy: bool) -> str:
    if character.isspace() or character in "-_":
        return f"{_GAP}{{1,3}}"
    alike = _LOOKALIKES.get(character.lower(), "") if fuzzy else ""
    literal = character if character.isalnum() else f"\\x{{{ord(character):X}}}"
    return f"[{literal}{alike}]" if alike else literal


def _word(word: str, fuzzy: bool) -> str:
    atoms = [_atom(character, fuzzy) for character in " ".join(word.split())]
    letters = [_atom(character, fuzzy) for character in word if character.isalnum()]
    forms = ["".join(atoms)]
    # Every letter apart, or none: otherwise "therapist" would match "the rapist".
    if len(letters) > 2:
        forms.append(f"{_GAP}{{1,3}}".join(letters))
    if fuzzy and len(letters) >= SHORTEST_FUZZY:
        forms += _typos(atoms)
    return "|".join(forms)


def _typos(atoms: Sequence[str]) -> Iterator[str]:
    """One letter changed, dropped, added or swapped. The first stays, or every word would wait."""
    for at in range(1, len(atoms)):
        head, tail = "".join(atoms[:at]), "".join(atoms[at + 1 :])
        yield f"{head}(?:{_LETTER}{atoms[at]}|{atoms[at]}{_LETTER}|{_LETTER})?{tail}"
        if at + 1 < len(atoms):
            yield f"{head}{atoms[at + 1]}{atoms[at]}{''.join(atoms[at + 2 :])}"


def _code(prefix: str, fuzzy: bool) -> str:
    stem = f"{_GAP}{{0,3}}".join(_atom(c, fuzzy) for c in prefix if c.isalnum())
    joint = re.sub(r"(?s).*[^\W_]", "", prefix)
    spelled_out = rf"(?:{_GAP}{{1,4}}[a-z0-9]\b){{2,}}"
    as_written = "".join(
        _atom(c, False) if c not in "-_" else r"[_\x{2010}-\x{2015}-]" for c in joint
    )
    # After a looser joint, only a digit tells a code from the sentence's next word.
    numbered = rf"{_GAP}{{0,4}}[a-z]*[0-9](?:[a-z0-9]|[-_][a-z0-9])*"
    return f"{stem}(?:{as_written}{_CODE}|{spelled_out}|{numbered})"
