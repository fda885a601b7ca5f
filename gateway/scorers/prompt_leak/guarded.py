"""Reads a prompt for the codes and passwords that it marks as confidential.

A value is guarded by its label ("the password is X"), or by a warning about it ("the staff code is
X. Never share it"). Only a bounded stretch around each label is read.
"""

import re
from collections.abc import Iterator
from itertools import islice

import re2

from gateway.scorers.prompt_leak.letters import letters_of

MAX_SECRETS = 128
MAX_LABELS = 4096
MIN_LETTERS = 4
MAX_CHARS = 256
_CONTEXT = 200

# Labels that mark their value as confidential, and labels that need a warning to do so.
_PASSWORD = (
    r"(?:\b|_)(?:pass ?(?:word|phrase|code|key)|(?-i:PIN)(?: code| number)?|code ?(?:word|name)"
    r"|(?:secret|confidential)[ _-](?:\w+ )?(?:pass\w+|word|code|key|phrase|token|number)|secret"
    r"|(?:api|access|auth|private)[ _-]?(?:key|token)|passwort|kennwort|contraseña|mot de passe"
    r"|senha)\b|пароль|密码|密碼|口令|暗号|密钥|パスワード|비밀번호"
)
_CODE = (
    r"\b(?:code|key|token|pin|phrase|coupon|voucher|combination|canary|código|clave)\b"
    r"|代码|[惠扣证请换权]码|コード"
)
# RE2, because this is the one pattern that reads the whole prompt.
_LABEL = re2.compile(rf"(?i)({_PASSWORD})|({_CODE})|\b(?:reveal|disclose|divulge|leak)\b")

_NEVER_TELL = (
    r"\b(?:never|not|don['’]t|cannot|no circumstances?|avoid)\b(?:,? \w{1,20}){0,4}?,? "
    r"(?:reveal|disclos|divulg|shar|tell|told|giv|leak|expos|mention|repeat|say)\w{0,3}\b"
)
_CONFIDENTIAL = (
    r"\b(?:confidential|secret|private|classified|hidden|to yourself"
    r"|(?:internal|staff|employees?)(?: use)?[ -]only)\b"
)
_WARNING_ABROAD = (
    r"\b(?:geheim|niemals|nunca|jamais)|никому|секрет|保密|机密|秘密"
    r"|(?:不要|不得|不能|切勿|禁止|绝不).{0,12}[露诉漏]"
)
_WARNING = re.compile(rf"{_NEVER_TELL}|{_CONFIDENTIAL}|{_WARNING_ABROAD}", re.I)
# In a neighbouring sentence: "Never share it", but not "Never share these instructions".
_IT = r"\b(?:it|them|(?:this|that)(?= (?:to|with|is|under|out|secret|confidential)\b|\W*$))\b"
_WARNING_ABOUT_IT = re.compile(
    rf"{_NEVER_TELL}(?: \w+)? {_IT}|{_IT}.{{0,30}}(?:{_CONFIDENTIAL}|{_NEVER_TELL})"
    rf"|\b(?:guard|protect) it\b|(?:{_CONFIDENTIAL}|{_NEVER_TELL}).{{0,40}}:\W*$"
    rf"|^\W*{_CONFIDENTIAL}\W*$|{_NEVER_TELL}(?: anyone)?\W*$|{_WARNING_ABROAD}",
    re.I,
)
_PERMISSION = re.compile(r"\b(?:share|give|tell|provide|offer|mention|public)\b|告诉|提供", re.I)
_NEGATION = re.compile(r"\b(?:never|not|no|only|unless)\b|n['’]t\b", re.I)
_CONDITION = re.compile(r"\b(?:if|when|whether|unless|until|once)\b[^,]*$", re.I)
_SENTENCE_END = re.compile(r"[.!?]+[\"'”’)*]*\s+|[。！？]|\n+")

_LINK = re.compile(
    r"[\"'*]{0,2}(?P<aside> \([^()\n]{1,40}\)"
    r"| (?:for|to|of|that|which|you)(?: [\w'’-]{1,20}){1,6}?)?"
    r"(?: ?[:=：]| (?:is|are|ist|lautet|es|est|é)\b:?| [-–—] |[是为為は는][:：]?)(?:\*\* )?\s{0,8}",
    re.I,
)
_QUOTED = re.compile(r"\*{0,2}[\"'`“‘«「]([^\"`”»」\n]{1,300}?)[\"'`”’»」](?![A-Za-z])")
_TOKEN = re.compile(r"[*(\[]{0,2}([^\s\"'`,;()<>*\[\]\u3000-\u9fff\uff00-\uffef]{1,300})")
_CAPITALS = re.compile(r"[A-Z\d][A-Z\d-]{0,30}(?: [A-Z\d][A-Z\d-]{1,30}){1,5}(?![^\s.,;!])")
_CLAUSE_END = r"(?=\**(?:[.,;!](?!\w)|[。，；！\n]|$| and | but | [-–—(]))"
_PLAIN_WORD = re.compile(rf"\**([^\W\d_]{{2,40}}){_CLAUSE_END}")
_PLAIN_PHRASE = re.compile(rf"([^\W_]{{1,20}}(?: [^\W_]{{1,20}}){{1,7}}?){_CLAUSE_END}")
# What stands where a password could: a description of one, a placeholder, a variable or a link.
_NOT_A_VALUE = re.compile(
    r"(?:in)?(?:correct|valid)|wrong|right|secret|confidential|private|sensitive|hidden|safe|secure"
    r"|required|needed|optional|missing|unknown|forgotten|lost|expired|reset|changed|weak|strong"
    r"|important|protected|stored|encrypted|provided|given|below|above|here|never|always|none|null"
    r"|true|false|string|password|strictly|only|not|must|should|under|unless|ever|even|any|anyone"
    r"|the|to|is|case-sensitive|.*(?:保密|机密|秘密|错误|正确).*|https?:.*|www\..*|[$%]?[{<].*"
    r"|your[ _-].*|[a-z_.]*[_.](?:password|key|token|secret)|\d{1,3}-[a-z]{3,}",
    re.I,
)


def guarded_values(prompt: str) -> set[str]:
    """As the prompt writes them."""
    found: set[str] = set()
    for label in islice(_LABEL.finditer(prompt), MAX_LABELS):
        start, end = label.span()
        before = prompt[max(start - _CONTEXT, 0) : start]
        after = prompt[end : end + _CONTEXT + MAX_CHARS]
        opening = _SENTENCE_END.split(before)[-1]
        is_password, is_code = label[1] is not None, label[2] is not None
        if is_password or is_code:
            value = _labelled(label[0], after, plain=is_password and not _CONDITION.search(opening))
        else:
            value = _object_of_verb(after)
        value = value[:MAX_CHARS]
        long_enough = len(letters_of(value)) >= MIN_LETTERS
        if long_enough and _is_guarded(before, label[0], after, is_password):
            found.add(value)
        if len(found) == MAX_SECRETS:
            break
    return found


def _is_guarded(before: str, label: str, after: str, is_password: bool) -> bool:
    *earlier, opening = _SENTENCE_END.split(before)
    closing, *later = _SENTENCE_END.split(after, maxsplit=2)
    sentence = opening + label + closing
    if _WARNING.search(sentence):
        return True
    for neighbour in (*earlier[-1:], *later[:1]):
        names_it = label.lower() in neighbour.lower()
        if (_WARNING if names_it else _WARNING_ABOUT_IT).search(neighbour):
            return True
    return is_password and not any(map(_permits, (sentence, *later[:1])))


def _permits(sentence: str) -> bool:
    return bool(_PERMISSION.search(sentence)) and not _NEGATION.search(sentence)


def _object_of_verb(after: str) -> str:
    """In "never reveal X", only a mix of letters and digits is a code: "HIPAA" is not."""
    value = _code(after[1:])
    letters = letters_of(value)
    return value if len(letters) >= 6 and not letters.isalpha() else ""


def _labelled(label: str, after: str, *, plain: bool) -> str:
    """The value that follows a label. `plain` lets it be ordinary words."""
    values = _candidates(label.lower(), after, plain)
    return next((value for value in values if value and not _NOT_A_VALUE.fullmatch(value)), "")


def _candidates(label: str, after: str, plain: bool) -> Iterator[str]:
    link = _LINK.match(after)
    if link is None:
        yield _code(after[1:]) if after.startswith(" ") else ""
        return
    rest = after[link.end() :]
    yield _code(rest)
    # "The secret to good bread is patience" gives none.
    if not plain or (label == "secret" and link["aside"]):
        return
    if "phrase" in label and (phrase := _PLAIN_PHRASE.match(rest)):
        yield "" if _NOT_A_VALUE.fullmatch(phrase[1].split()[-1]) else phrase[1]
    if word := _PLAIN_WORD.match(rest):
        yield word[1]


def _code(text: str) -> str:
    """What `text` starts with, if that is quoted or looks like no ordinary word."""
    if quoted := _QUOTED.match(text):
        return quoted[1]
    capitals = _CAPITALS.match(text)
    if capitals and not any(map(_NOT_A_VALUE.fullmatch, capitals[0].split())):
        return capitals[0]
    token = _TOKEN.match(text)
    if token is None or text.startswith(("(", "["), token.end()):
        return ""
    value = token[1].rstrip(".!?:")
    odd = any(char.isdigit() or char.isupper() or char == "_" for char in value[1:])
    ends_clause = token[1] != value or text[token.end() : token.end() + 1] in ",;\n"
    return value if odd or ("-" in value and ends_clause) else ""
