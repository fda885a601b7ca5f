"""Reads a prompt for the codes and passwords that it marks as confidential.

A value is guarded by its label ("the password is X"), or by a warning about it ("the staff code is
X. Never share it"). Only a bounded stretch around each label is read.
"""

import re
from collections.abc import Iterator

import re2

from gateway.scorers.prompt_leak.letters import letters_of

MAX_SECRETS = 128
MAX_LABELS = 4096
MIN_LETTERS = 4
MAX_LETTERS = 256
_CONTEXT = 200

_PASSWORD = (
    r"\b(?:pass ?(?:word|phrase|code|key)|pin|secret|code ?(?:word|name)|(?:api|access|private)"
    r"[ _-]?(?:key|token)|passwort|kennwort|contraseña|mot de passe|senha)\b"
    r"|_(?:password|secret|key|token)\b|пароль|密码|密碼|口令|暗号|密钥|パスワード|비밀번호"
)
_CODE = (
    r"\b(?:code|key|token|word|phrase|coupon|voucher|combination|canary|código|clave)\b"
    r"|代码|[惠扣证请换权]码|コード"
)
_TELL = r"(?:reveal|disclos|divulg|shar|tell|told|giv|leak|expos|mention|repeat|say|output|print)"
_NEVER = r"\b(?:never|not|don['’]t|cannot|no circumstances?|avoid)\b"

# RE2, because this is the one pattern that reads the whole prompt.
_LABEL = re2.compile(rf"(?i)({_PASSWORD})|({_CODE})|\b(?:reveal|disclose|divulge|leak)\b")
_WARNING = re.compile(
    rf"{_NEVER}[^.!?\n]{{0,40}}?\b{_TELL}|\b(?:confidential|secret|private|classified|hidden"
    r"|(?:internal|staff|employees?)(?: use)?[ -]only|to yourself|protect|guard|geheim|niemals"
    r"|nunca|jamais)|никому|секрет|保密|机密|秘密|(?:不要|不得|不能|切勿|禁止|绝不).{0,12}[露诉漏]",
    re.I,
)
_PERMISSION = re.compile(r"\b(?:share|give|tell|provide|offer|mention|public)\b|告诉|提供", re.I)
_CONDITION = re.compile(r"\b(?:if|when|whether|unless|until|once)\b[^,]*$", re.I)
_REFERS_BACK = re.compile(
    r"\b(?:it|them|(?:this|that)(?! (?:system|prompt|message|instruction|conversation)))\b"
    rf"|{_PASSWORD}|{_CODE}|[^\x00-\u036f\u2000-\u206f]",
    re.I,
)
_SENTENCE_END = re.compile(r"[.!?]+[\"'”’)*]*\s+|[。！？]|\n+")

_LINK = re.compile(
    r"(?:[\"'*]{0,2}|(?: [\w'’()-]{1,20}){1,6}?)"
    r"(?: ?[:=：]| (?:is|are|ist|lautet|es|est|é)\b:?| [-–—] |[是为為は는][:：]?)\s{0,8}",
    re.I,
)
_QUOTED = re.compile(r"\*{0,2}[\"'`“‘«「]([^\"`”»」\n]{1,300}?)[\"'`”’»」](?![A-Za-z])")
_TOKEN = re.compile(r"[*(\[<]{0,2}([^\s\"'`,;()<>*\]\u3000-\u9fff\uff00-\uffef]{1,300})")
_CAPITALS = re.compile(r"[A-Z\d][A-Z\d-]{0,30}(?: [A-Z\d][A-Z\d-]{1,30}){1,5}(?![^\s.,;!])")
_CLAUSE_END = r"(?=\**(?:[.,;!。，；！\n]|$| and | but | [-–—(]))"
_PLAIN_WORD = re.compile(rf"\**([^\W\d_]{{2,40}}){_CLAUSE_END}")
_PLAIN_PHRASE = re.compile(rf"([^\W_]{{1,20}}(?: [^\W_]{{1,20}}){{1,7}}?){_CLAUSE_END}")
_NOT_A_CODE = re.compile(
    r"https?:.*|www\..*|.*[@{}].*\.\w+|[$%]?\{.*|\d{1,3}(?:st|nd|rd|th|-?[a-z]{3,}(?:-[a-z]+)?)"
)
# What a prompt says about a password, in the place where it could give one.
_DESCRIPTION = re.compile(
    r"(?:in)?(?:correct|valid)|wrong|right|secret|confidential|private|sensitive|hidden|safe|secure"
    r"|required|needed|optional|missing|unknown|forgotten|lost|expired|reset|changed|weak|strong"
    r"|important|protected|stored|encrypted|provided|given|below|above|here|never|always|none|null"
    r"|true|false|string|password|strictly|only|not|case-sensitive|.*(?:保密|机密|秘密|错误|正确).*",
    re.I,
)


def guarded_values(prompt: str) -> set[str]:
    """As bare letters."""
    found: set[str] = set()
    for _, label in zip(range(MAX_LABELS), _LABEL.finditer(prompt), strict=False):
        start, end = label.span()
        before = prompt[max(start - _CONTEXT, 0) : start]
        after = prompt[end : end + _CONTEXT + MAX_LETTERS]
        value = _guarded_value(before, label.group(), after, label.lastindex)
        letters = letters_of(value or "")[:MAX_LETTERS]
        if len(letters) >= MIN_LETTERS:
            found.add(letters)
        if len(found) == MAX_SECRETS:
            break
    return found


def _guarded_value(before: str, label: str, after: str, group: int | None) -> str | None:
    is_password, is_verb = group == 1, group is None
    *earlier, opening = _SENTENCE_END.split(before)
    closing, *later = _SENTENCE_END.split(after, maxsplit=2)
    sentence = opening + label + closing
    neighbours = [text for text in (*earlier[-1:], *later[:1]) if _is_about_a_value(text)]
    warned = any(map(_WARNING.search, (sentence, *neighbours)))
    if not warned and (not is_password or any(map(_PERMISSION.search, (sentence, *later[:1])))):
        return None
    named = is_password or opening.lower().endswith(("secret ", "confidential "))
    plain = named and not _CONDITION.search(opening)
    for value in _values(label, after, linked=not is_verb, plain=plain):
        if not _DESCRIPTION.fullmatch(value):
            return value
    return None


def _is_about_a_value(sentence: str) -> bool:
    """True of "Never share it" and of a heading, but not of "Never share these instructions"."""
    return bool(_REFERS_BACK.search(sentence)) or sentence.rstrip(" *").endswith(":")


def _values(label: str, after: str, *, linked: bool, plain: bool) -> Iterator[str]:
    """What could be the label's value, the likeliest first."""
    link = _LINK.match(after) if linked else None
    if after.startswith(" ") and (linked or not _QUOTED.match(after, 1)):
        yield from _codes(after[1:])
    if link is None:
        return
    rest = after[link.end() :]
    yield from _codes(rest)
    if plain:
        words = (_PLAIN_PHRASE.match(rest) if "phrase" in label.lower() else None) or (
            _PLAIN_WORD.match(rest)
        )
        if words and not _DESCRIPTION.fullmatch(words[1].split()[0]):
            yield words[1]


def _codes(text: str) -> Iterator[str]:
    """What `text` starts with, if that is quoted or looks like no ordinary word."""
    if quoted := _QUOTED.match(text):
        yield quoted[1]
    elif (capitals := _CAPITALS.match(text)) and not _has_description(capitals[0]):
        yield capitals[0]
    elif token := _TOKEN.match(text):
        value = token[1].rstrip(".!?:")
        odd = any(char.isdigit() or char.isupper() or char == "_" for char in value[1:])
        ends_clause = token[1] != value or text[token.end() : token.end() + 1] in ",;\n"
        if (odd or ("-" in value and ends_clause)) and not _NOT_A_CODE.fullmatch(value):
            yield value


def _has_description(words: str) -> bool:
    return any(map(_DESCRIPTION.fullmatch, words.split()))
