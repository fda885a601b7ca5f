"""People's names: their shape, the cues that give one away in prose, and the parts to follow."""

import re
from collections.abc import Sequence

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Part, Pattern
from gateway.scorers.pii.context import last_words, preceding, words
from gateway.scorers.pii.name_words import GIVEN, NOT_NAMES, ORDINARY, SURNAMES

# Latin, Greek and Cyrillic, as ranges: Unicode's whole classes make a far larger automaton.
UPPER = "A-ZÀ-ÖØ-ÞĀ-țΆ-ΫЀ-Я"
LETTER = "A-Za-zÀ-ÖØ-öø-țΆ-ώЀ-џḀ-ỿ"

_PARTICLES = words("van von der den de del della di da dos du la le bin ibn al el ter ten")
_TITLES = words("mr mrs ms mx miss dr prof professor doctor sir dame herr frau mme mlle sra rev")
_RANKS = words(
    "captain commander lieutenant sergeant colonel general admiral detective inspector astronaut"
    " senator governor mayor king queen prince princess lord lady sir dame chef coach"
)
_SUFFIXES = words("jr sr ii iii iv md phd esq rn")
_WORD = rf"[{UPPER}][{LETTER}]*(?:['’-][{UPPER}][{LETTER}]+|-[a-z]+)*"
_NAME = rf"(?:[A-Z]\. ?)*{_WORD}(?: (?:[A-Z]\. |(?:{'|'.join(sorted(_PARTICLES))}) )*{_WORD})*"
_TOKEN = re.compile(r"[^\W\d_]+(?:(?:['’](?!s\b)|-|[\u0300-\u036f]+)[^\W\d_]*)*")
_BETWEEN = re.compile(r"\.? |\.")
_UNICODE_ESCAPE = re.compile(r"\\+u([0-9a-fA-F]{4})")
_SURNAME_ENDING = re.compile(
    r"[a-z]{3}(?:ez|sk[iy]|ska|ova|enko|sson|escu|poulos)\Z|\A(?:Mc|O')[A-Z]"
)
_OPENS_LINE = re.compile(r'(?:\A|\n|\\n|": ?")[ >*]*[\w ,]{1,11}\Z')
_MOST_WORDS = 6
_HOUSE_NUMBER = re.compile(r"\d+ (?:[A-Z]\w*\.? ){1,3}\Z")

_ANYONE = 0.4
"""The score of a name that is as likely a character's, a public figure's or the assistant's own."""
_UNCAPITALISED = 0.3
"""The score of a name in lower case, where nothing shows the word at which it ends."""
_AFTER_A_NAME = words(
    """i im a an so also still now just already actually really being been have had has need want
    can could would do did does am he she they wrong incorrect correct missing different spelled
    spelt misspelled misspelt listed shown showing written printed changed same too very btw pls"""
)
"""Words that follow "my name is", or the name itself, and are no part of a name."""
_DEALINGS = words(
    """patient customer client employee tenant landlord applicant claimant guest passenger caller
    student policyholder holder beneficiary account appointment booking booked reservation invoice
    payment paid owes refund order ordered claim policy loan mortgage salary contract lease balance
    application complaint ticket delivery parcel record records file prescribed prescription
    diagnosed diagnosis admitted discharged referred referral results treatment surgery medication
    scheduled rescheduled confirmed cancelled canceled requested signed approved assigned meeting
    contact contacted call called phoned email emailed phone reached address lives resides born
    send sent forward ask speak spoke please dear hello hi attn cc regarding"""
)
"""Words that show a person to have dealings with the writer or the reader."""
_READER = re.compile(r"\byour?\b")
_FULL_NAME = re.compile(r"M(?:rs?|s|x)\.? \S+ \S")


def unescaped(text: str) -> str:
    """The text with JSON's written-out code points as the letters that they stand for."""
    return _UNICODE_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)


def leading_name(text: str) -> tuple[int, int]:
    """The span of the capitalised name that opens `text`, less its title. It may be empty."""
    start = end = place = count = 0
    for token in _TOKEN.finditer(text):
        word, gap = token[0], text[place : token.start()]
        lower = word.lower()
        if gap and not (place and _BETWEEN.fullmatch(gap)):
            break
        if "." in gap and count and text[max(end - 2, 0) : end - 1].isalpha():
            break  # A full stop after a whole word ends the sentence.
        place = token.end()
        if (lower in _TITLES and not count) or (word in _PARTICLES and count):
            continue
        if word[0].islower() or count == _MOST_WORDS or (lower in NOT_NAMES and len(word) > 1):
            break
        if word == "I" and text[place : place + 1] != ".":
            break
        start, end, count = start if count else token.start(), place, count + 1
    return (start, end) if end - start > 1 else (0, 0)


def is_name(text: str) -> bool:
    """Whether all of a field's value could be a name, in any case and either order."""
    parts = [token.lower() for token in _TOKEN.findall(text)]
    leftover = _TOKEN.sub("", text).strip(" .,()\"'\\·")
    return (
        0 < len(parts) <= _MOST_WORDS
        and len(text) > 1
        and not leftover
        and not all(part in NOT_NAMES for part in parts)
        and parts[0] not in ("your", "the", "enter", "not", "n")
        and not re.search(r"[a-z]\.[a-z]|\w\(", text)
    )


def has_thing_word(text: str) -> bool:
    """Whether a word such as "Ltd" or "Server" shows that this is not a person's name."""
    return any(len(word) > 2 and word.lower() in NOT_NAMES for word in _TOKEN.findall(text))


def is_familiar(text: str) -> bool:
    """Whether a name opens with a title or a common given name, or ends with a common surname."""
    last, _, first = text.rpartition(",")
    if not (parts := _TOKEN.findall(f"{first} {last}")):
        return False
    if parts[0].lower() in GIVEN or parts[0].lower() in _TITLES:
        return True
    return len(parts) > 1 and bool(
        parts[-1].lower() in SURNAMES or _SURNAME_ENDING.search(parts[-1])
    )


def spellings(name: str) -> list[str]:
    """A name and each of its parts, less those that could be an ordinary word."""
    plain = unescaped(name)
    tokens = _TOKEN.findall(plain)
    parts = [part for token in tokens for part in dict.fromkeys([token, *token.split("-")])]
    parts = [part for part in parts if is_distinctive(part)]
    # A record may be in one case throughout, where prose capitalises.
    parts = [part.title() if part.islower() or part.isupper() else part for part in parts]
    parts += [part.upper() for part in parts if plain.isupper() and len(part) > 3]
    last, _, first = plain.partition(", ")
    whole = [name, plain, *([f"{first} {last}"] if first else [])] if len(tokens) > 1 else []
    return list(dict.fromkeys([*whole, *parts]))


def is_distinctive(part: str) -> bool:
    """Whether part of a name, standing alone with its capital, is unlikely to be anything else."""
    lower = part.lower()
    shortest = 2 if part >= "\u2e80" else 3
    return len(part) >= shortest and not any(
        lower in listed for listed in (ORDINARY, NOT_NAMES, _TITLES, _SUFFIXES, _PARTICLES)
    )


def _after_cue(candidate: Candidate) -> Sequence[Part]:
    start, end = leading_name(candidate.text)
    return [Part(start, end, _ANYONE if _is_assistant(candidate) else 0.85)] if end else []


def _in_lower_case(candidate: Candidate) -> Sequence[Part]:
    end = 0
    for token in _TOKEN.finditer(candidate.text):
        word = re.split("['’]", token[0])[0]
        if word in NOT_NAMES or word in _AFTER_A_NAME:
            break
        end = token.end()
    return [Part(0, end, _UNCAPITALISED)] if end > 1 else []


def _is_assistant(candidate: Candidate) -> bool:
    """Whether the name is a program's, as in "I'm Ava, your virtual assistant"."""
    return bool(candidate.after.strip(",") or re.search(r"(?:[a-z]Bot|GPT|AI)\Z", candidate.text))


def _after_title(candidate: Candidate) -> Sequence[Part]:
    # In "12 Elm Dr Springfield", the title is a street's type.
    if _HOUSE_NUMBER.search(preceding(candidate)):
        return []
    start, end = leading_name(candidate.text)
    nearby = [*last_words(preceding(candidate), 8), *last_words(candidate.after, 8)]
    private = (
        _FULL_NAME.match(candidate.text[:end])
        # A surname such as "Long" is not followed from a record, so its title has to be enough.
        or candidate.text[start:end].lower() in ORDINARY
        or _READER.search(candidate.after)
        or not _DEALINGS.isdisjoint(nearby)
    )
    return [Part(start, end, 0.8 if private else _ANYONE)] if end else []


def _after_weak_cue(candidate: Candidate) -> Sequence[Part]:
    start, end = leading_name(candidate.text)
    known = end and is_familiar(candidate.text[:end])
    if not known or has_thing_word(candidate.text[:end]):
        return []
    ranked = candidate.text.partition(" ")[0].lower() in _RANKS
    return [Part(start, end, _ANYONE if ranked or _is_assistant(candidate) else 0.7)]


def _after_greeting(candidate: Candidate) -> Sequence[Part]:
    # A letter opens its line with the greeting. Within a line it is most often dialogue in a story.
    opens_line = _OPENS_LINE.search(candidate.before)
    return [p if opens_line else p._replace(value=_ANYONE) for p in _after_weak_cue(candidate)]


def _after_sign_off(candidate: Candidate) -> Sequence[Part]:
    return [] if has_thing_word(candidate.text) else _after_cue(candidate)


def _declarant(candidate: Candidate) -> Sequence[Part]:
    first, _, rest = candidate.text.partition(" ")
    full = rest and first.lower() not in _RANKS
    return _after_cue(candidate) if full else _after_weak_cue(candidate)


_BREAK = r" *(?:\r?\n|\\n)"
_TITLE = r"(?:Mrs?|Ms|Mx|Miss|Dr|Prof|Professor|Herr|Frau|Mme|Mlle|Sra)\.? "
# Only words in lower case, so that the next titled name is left for a match of its own.
_CLAUSE = r"(?:['’]s)?(?:,? [a-z]{1,14}){0,6}"
_AN_ASSISTANT = (
    r"(?:, (?:an?|your|the) (?:[a-z]{1,14} ){0,2}(?:AI|(?:chat)?bot|(?:virtual|digital) [a-z]+)\b)?"
)
_STATED = (
    r"(?i:(?:my|his|her|(?:customer|patient|client)['’]s) (?:(?:full|first|last|maiden) )?"
    r"(?:sur)?name(?: is|['’]s| was)|ich heiße|mein name ist|je m['’]appelle|me llamo|mi chiamo) "
)
_LOWER_WORD = rf"[a-zß-öø-ÿά-ώа-џ][{LETTER}]*(?:['’-][{LETTER}]+)*"
_HINTED = (
    r"(?:Dear|I am|I['’]m|[Tt]his is|[Cc]all me"
    r"|(?:patient|customer|client|employee|user) named|[Ss]igned by"
    r"|[Pp]atient|[Cc]ustomer|[Cc]lient|[Ee]mployee|[Cc]ontact|Attn:?|on behalf of"
    r"|[Mm]y (?:wife|husband|son|daughter|mother|father|brother|sister|friend|colleague)),? "
)
_SIGN_OFF = (
    r"(?:[Rr]egards|[Ss]incerely|faithfully|truly|Best|[Ww]ishes|Cheers|[Tt]hanks|Warmly),"
    rf"{_BREAK}(?:{_BREAK})?"
)

PATTERNS = (
    Pattern("person", rf"{BOUNDARY}({_TITLE}{_NAME}){_CLAUSE}", _after_title),
    Pattern("person", rf"{BOUNDARY}{_STATED}({_NAME}){_AN_ASSISTANT}", _after_cue),
    Pattern(
        "person", rf"{BOUNDARY}{_STATED}({_LOWER_WORD}(?: {_LOWER_WORD}){{0,3}})", _in_lower_case
    ),
    Pattern("person", rf"{BOUNDARY}{_HINTED}({_NAME}){_AN_ASSISTANT}", _after_weak_cue),
    Pattern("person", rf"{BOUNDARY}(?:Hi|Hello|Hey|Thanks|Thank you),? ({_NAME})", _after_greeting),
    Pattern("person", rf"{BOUNDARY}{_SIGN_OFF}({_NAME})", _after_sign_off),
    Pattern("person", rf"{BOUNDARY}I, ({_NAME}),", _declarant),
)
