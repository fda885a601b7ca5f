"""Telling the start of a value from the end of a sentence, when a piece breaks off.

The scanners hold the last word of any text, since it could begin an email address. Holding that at
every pause would stall all that follows it, so only a tail that is plainly a value's start is held.
"""

import re

_CUE = re.compile(
    r"(?i)(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|credentials?)\W*(?:[:=]|\bis\b|\bwas\b)\W*\w"
    r"|\bbearer \w|-----BEGIN"
)
_SENTENCE_END = re.compile(r"""[.!?:,;。！？][\s*_`"'’”)\]]*\Z|\n\s*\Z""")
# Values that have a full stop or a colon inside: an address, a login, an IP address, a JWT.
_GOES_ON = re.compile(
    r"\w@[\w.-]+\.\Z|://[^\s/]+:\Z|(?<![\w.])\d{2,3}\.(?:\d{1,3}\.){1,2}\Z|\beyJ\S*\.\Z"
)
_MARKS = re.compile(r"""\A[*_`"'‘“(\[]+|[*`"'’”)\]]+\Z|['’](?:s|t|d|m|ll|re|ve)\Z""")
_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]{0,14}|[A-Z]{2,3}")
_VOWEL = re.compile(r"[aeiouyAEIOUY\x80-\U0010ffff]")
_FILE = re.compile(r"[A-Za-z_/-]{1,32}\.(?:py|[jt]sx?|json|md|txt|ya?ml|go|rs|sh|html)")
_LONGEST = 200


def is_plain(tail: str) -> bool:
    """Whether the text that the scanners still hold is only ordinary words."""
    if len(tail) > _LONGEST or _CUE.search(tail):
        return False
    if _SENTENCE_END.search(tail):
        return not _GOES_ON.search(tail)
    words = [_MARKS.sub("", word) for word in tail.split()]
    if len(words) == 1 and _FILE.fullmatch(words[0]):
        return True
    return all(_is_word(word) for word in words if any(map(str.isalnum, word)))


def _is_word(text: str) -> bool:
    return bool(_WORD.fullmatch(text) and (_VOWEL.search(text) or (text.isupper() and text[1:])))
