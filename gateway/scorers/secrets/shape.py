"""Tells a generated value from one that somebody typed in its place."""

import re

PLACEHOLDER = 0.2
"""The score of a value that has the right shape but opens nothing."""
DOUBTFUL = 0.3
"""The score of a password that is as likely a test's as a real one."""

# A random key spells a short word now and then, so short ones count only between separators.
_STAND_IN = re.compile(
    r"EXAMPLE|[Ee]xample|(?i:placeholder|redacted|change_?me|your[_-]?(?:api|key|token|secret))"
    r"|(?:^|[_-])(?:your|YOUR|dummy|DUMMY|sample|SAMPLE|insert|INSERT|replace|REPLACE)[_-]"
    r"|[_-](?:here|HERE)$|x{6}|X{6}|\*{3}|\.{3}|…|(?i:abcdefgh)|12345678|abc123(?:def|xyz)"
)
# Stretches of the keys that vendors' documentation and the RFCs print.
_PUBLISHED = re.compile(
    "4eC39HqLyjWD|BQokikJOvBiI|16C7e42F292c|AAHdqTcvCH1v|Eby8vdM02xNO|DaGmWKa4JsXZ|QWxhZGRpbjpv"
    "|dXNlcm5hbWU6cGFzc3dvcmQ|2YotnFZFEjr1|mF_9.B5f-4"
)
_SEPARATORS = re.compile(r"[-_./:]+")
_WORD = re.compile(r"(?:[a-z]{0,15}|[A-Z]{1,15}|[a-z]*(?:[A-Z][a-z]{2,}){1,8})[0-9]{0,4}")
_NAME = re.compile(r"[A-Za-z_]\w*(?:(?:[?!&]?\.|::|->)[A-Za-z_]\w*)*", re.ASCII)
_NAME_WORDS = re.compile(r"[A-Z]?[a-z]{3,}|(?<![A-Za-z0-9])[A-Z]{3,}(?![A-Za-z])")
_ACRONYMS = re.compile(r"[A-Z][A-Z0-9]+(?=[A-Z][a-z]{3})")
_NUMBERS = re.compile(r"[0-9]+")
_VOWELS = re.compile(r"[aeiouyAEIOUY]")


def is_placeholder(value: str) -> bool:
    return bool(_STAND_IN.search(value) or _PUBLISHED.search(value)) or len(set(value[-16:])) <= 2


def is_wordy(value: str) -> bool:
    """Whether it reads like `learn-pipeline-tutorial-2` or `config.accessToken`."""
    return all(len(piece) < 48 and _WORD.fullmatch(piece) for piece in _SEPARATORS.split(value))


def is_identifier(value: str) -> bool:
    """Whether it reads like `AzureADTokenProvider` or `s3transfer.crt.CRTCredentials`."""
    if not _NAME.fullmatch(value) or len(_NUMBERS.findall(value)) > 2:
        return False
    value = _ACRONYMS.sub("_", value, count=1)
    words = _NAME_WORDS.findall(value)
    letters = "".join(words)
    spoken = 4 * len(_VOWELS.findall(letters)) >= len(letters) and all(len(w) < 16 for w in words)
    return spoken and 10 * len(letters) >= 7 * sum(map(str.isalnum, value))
