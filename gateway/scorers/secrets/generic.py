"""Secrets of no one vendor: JWTs, passwords in URLs, bearer headers and assigned values."""

import base64
import re

from gateway.scorers.patterns.pattern import CONTEXT_BYTES, Candidate, Part, Pattern
from gateway.scorers.secrets.shape import (
    DOUBTFUL,
    PLACEHOLDER,
    is_identifier,
    is_placeholder,
    is_wordy,
)

_JWT = r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]{8,}\.[\w-]{8,})?"

_URL = (
    r"""(?:\\[nrt])?([a-z][a-z0-9+]{1,23}://[^\s:/@"'<>\\]*:(?:[^\s/"'<>\\]+|[^\s:@"'<>\\]+)@"""
    r"""[\w.:/?&=%~+,-]*[\w/])"""
)

_SCHEME = r"""(?:(?i:bearer)|(?i:authorization)["']?: ["']?(?:Basic|Token))"""
_HEADER = _SCHEME + r" ([\w.~+/-]{15,}[\w+/-]=*)"

_NAME = (
    "(?i:(?:pass(?:word|wd|phrase|code)|[_.]pass|pwd|_pw|_pat|psk|token|credentials?|creds"
    "|secret(?:string|value|text|binary|data)?|auth(?:orization)?"
    "|(?:api|access|auth|app|private|secret|signing|encryption|master|license)[ ._-]?key|[_-]key"
    "|(?:subscription|client|consumer|service|shared|admin|session|storage|hmac|deploy"
    "|application|server|write|integration|connection|crypto|aes|jwt|ssh|sas|function|host)key)"
    "(?:[_-][a-z0-9_]{1,16})?)"
)
_ASSIGNS = r"""(?:\\?["'])?[`*\]]{0,3}(?: *(?::=|=>|: ?str =|[:=])| is:?)\** *"""


def _in_quotes(stop: str, closed: bool) -> str:
    """A quoted value, up to its closing quote or any of `stop`. It may be inside a JSON string."""
    forms = []
    for quote in "\"'`":
        plain = rf"[^{stop}{quote}\\]"
        doubled = r"|''\w" if quote == "'" else ""
        forms.append(rf"{quote}(?:{plain}|\\[^{stop}]{doubled}){{6,}}" + quote * closed)
        escape = rf"\\\\\\[^{stop}]|\\\\{plain}|\\{plain}"
        forms.append(rf"\\{quote}(?:{plain}|{escape}){{6,}}" + rf"\\{quote}" * closed)
    return rf"{_NAME}{_ASSIGNS}({'|'.join(forms)})"


# Separate patterns, so that a quote that opens no value cannot swallow the next assignment.
_QUOTED_WORD = _in_quotes(r"\s", closed=False)
_QUOTED_PHRASE = _in_quotes(r"\r\n", closed=True)
# A declaration with a type, another operator, a line break or a wrapper before its quoted value.
_TYPE = (
    r"(?:\?? ?: ?[&A-Za-z][\w.<>\[\]?!|&' ]{0,24}|\[\d*\]"
    r"| (?:As )?[sS]tring| (?i:n?varchar2?)\(\d+\))"
)
_OPERATOR = r"(?:(?::{1,3}|[?+]|\|\||\?\?)?=>?|:|<-|\|\||\?\?|\bor\b)"
_DECLARES = (
    rf"""["']?[\])]?{_TYPE}?[ \t]*{_OPERATOR}[ \t]*(?:[(\\]?\r?\n[ \t]*)?"""
    r"""(?:(?:new )?(?:Secret\w*|String(?:::from)?|\[\]byte|Some|Buffer\.from)\(|[bruL@]|\()?"""
    r"""(?:"{3}|["'`])"""
)
# A YAML block scalar, a Makefile's operators, and a value in the field after its name's.
_BLOCK = r": *[|>][+-]?\r?\n[ \t]+|[ \t]*(?::{2,3}|[?+])=[ \t]*|\t+=[ \t]*| *=\t+"
_NEXT_FIELD = (
    r"""(?:\\?["'])?(?:</\w+>|[,>])?\s*(?:"Type": ?"\w+",\s*)?(?:<(?i:value|string)>"""
    r"""|(?:\\?["']|--?)?(?i:(?:parameter|default)?_?value)(?:\\?["'])?(?: *[:=] *| ))"""
    r"""(?:\\?["'])?|">"""
)
_SEPARATED = f"{_NAME}(?:{_DECLARES}|{_BLOCK}|{_NEXT_FIELD})"
_SEPARATED_VALUE = r"""([^\s"'`<\\\x1b]{6,})"""
# Chinese, Japanese and Korean prose follows a value with no space.
_GAP = "\\s\\x1b\u00a0\u3000-\u9fff\uac00-\ud7a3"
# Reads on after `: `, in case the run ends in another name.
_BARE = rf"{_NAME}{_ASSIGNS}([\w!#$%*+./=?@^~-](?:[:=] |[^{_GAP}]){{7,}})"
# Looser ways to give a value, in which it must look random: a sentence, the next line, a table's
# cell, an XML element, a call's argument or a command's flag.
_INTRODUCES = (
    r"""(?: (?:for|of|to) [\w .@'-]{1,32} is:? | (?:was|to|as) |\**:\**(?:\r?\n){1,2}"""
    r"""(?:```\w*\n)?|[`*]* ?\| ?|>|\(|["'], ?| )[`*"']{0,2}"""
)
_INTRODUCED_HEAD = r"[A-Za-z0-9][\w!#$%+/@^~-]{11,}={0,2}"
_INTRODUCED_TAIL = r"[,;&*?][\w!#$%&()*+,./:;=?@^~-]*[\w!#$%+/=@^~-]"
_INTRODUCED = (
    rf"{_NAME}{_INTRODUCES}({_INTRODUCED_HEAD}(?:{_INTRODUCED_TAIL})?)(?:[\w(\[=]|[.:]\w)?"
)
# A name that ends here is the password's own, unlike `password_hint` or `PASSWORD_MIN_LENGTH`.
_PASSWORD = "(?i:pass(?:word|wd|phrase|code)|[_.]pass|pwd|_pw)"
_ALL_DIGITS = rf"""{_PASSWORD}{_ASSIGNS}(?:\\?["'`])?(\d{{6,}})(?:\w|[.:/-]\w)?"""

_ASSIGNS_A_PASSWORD = re.compile(rf"{_PASSWORD}{_ASSIGNS}\Z")
_SETS_A_VARIABLE = re.compile(r"[A-Z]=\Z")
_MESSAGE = re.compile(
    r"(?i)\bpass(?:word|phrase|code)|%[sd(]|\$[({]|\{\w*\}|[<>]|[.:?]\Z"
    r"|\b(?:your|enter|must|least|required|invalid|characters?|chars|please|here)\b"
    r"|\A(?:\S+\s+){8}\S"  # More than eight words.
)
_VARIABLE = re.compile(r"^[$%](?:[A-Z_]+|[a-z_]+)%?$|^\$[({]|^[<\[{].*[>\]}]$|\{\w*\}|^%\(")
_STOCK_WORD = re.compile(r"(?i)p[a@]ssw[o0]rd|passw|secret|^123456")
_STOCK_PASSWORD = re.compile(
    r"(?i)(?:my|db|user|test|new)?_?(?:pass|pwd|pw)\d*"
    r"|(?:admin|root|guest|postgres|mysql|user|test|qwerty|abc|token)\d*"
)
_LEET = str.maketrans("013457@$", "oieastas", "!#")
_NAMES_A_PASSWORD = re.compile(r"(?i)(?:pass|pwd|_pw)[\w-]*\W*(?:is\W*|str\W*)?\Z")
_NAMES_SOMETHING_ELSE = re.compile(
    r"(?i)(?:[_-](?:id|url|uri|name|path|file|type|hash|address|arn|endpoint|regex|pattern"
    r"|ref|version|sha\d*|digest|checksum|fingerprint|thumbprint|uuid|class|etag|format|re)"
    r"|(?:public|cache|primary|foreign|partition|sort|object|idempotency|s3|row|routing|site|dedup"
    r"|publishable|websocket|surrogate|data|gpg|pub|lock|file|issue|project)[_-]key"
    r"|(?:page|next|continuation|pagination|paging|cursor|sync|resume|delta|skip|forward|backward"
    r"|sequence|change|lock|request|idempotency|idempotence|public_?key|cancellation|concurrency"
    r"|creation|marker|scroll|prev|previous|starting)[_-]?token)\W*\Z"
)
# Amazon's name for the id that makes a request safe to repeat.
_CLIENT_TOKEN = re.compile(r"(?i)client[_-]?token\W*\Z")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_SEPARATED_NAME = re.compile(rf"({_NAME})(?:{_DECLARES}|{_BLOCK}|{_NEXT_FIELD})\Z", re.ASCII)
# `_separated` reads these, and leaves the prefix and the quote out of the span.
_PREFIXED_STRING = re.compile(r"""[bruL@]["'][^"'`<\\]*""")
_QUALIFIED_TYPE = re.compile(r"[a-z]\w{0,15}\.\w{0,12}(?:Private|Public|Signing|Secret)Key")
_REFERENCE = re.compile(r"[@~$*&!:]{0,2}([\w.:>?!&-]+?)[.:?!]*(?:[,;(\[<|)\]}].*)?")
_LOCATION = re.compile(
    r"[a-z]+://|arn:|sha\d+[:-]|projects/[\w-]+/|\.{0,2}/[a-z]+/|~/|0x[0-9a-fA-F]{40}$"
)
_PORT = re.compile(r"(?:\d*|(?i:\w*port)|[$%{\[][^/]*)[/?#]")
_IN_URL = re.compile(r"(?:[?&][\w.\[\]-]+=|://\S*)\Z")
_NEXT_ASSIGNMENT = re.compile(rf"{_NAME}{_ASSIGNS}(?=[\w!#$%*+./?@^~-])", re.ASCII)
_BARE_END = re.compile(r"""\s|\\[nr]|</\w+>|<br\b|\\?["'`](?:[,:]\\?["'`]|[)\]}]+(?:[,;]|$)|/?>)""")
_URL_VALUE_END = re.compile(rf"{_BARE_END.pattern}|&[\w.\[\]-]+=")
_HEAD = re.compile(r"(?:(?!&\w+=)[\w!#$%&*+./:=?@^~-])*", re.ASCII)
_CALL = re.compile(r"[$@!*]*(\w+(?:(?:[?!]?\.|::?|->|[-+*/])\$?\w+)*)!?[(\[]")
_DJANGO_KEY = re.compile(r"django-insecure-\S{24}")
_INTRODUCED_VALUE = re.compile(_INTRODUCED_HEAD)
_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{4}|.)")
_SYLLABLES = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}")
_SYMBOL = re.compile(r"[!#$%&*+=?@^~]")
_CHANGE_OF_KIND = re.compile(r"[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))")
_REGEX_OR_COMMAND = re.compile(r"^(?:Get|New|Read)-(?:[A-Z][a-z]+)+$|\(\?:|\[\^?_?(?:a-z|A-Z|0-9)")
_RELATIVE_MODULE = re.compile(r"(?:\.+[a-z_]+)+")
_QUALIFIER = re.compile(r"::|\w\.\w+#|^\.| \w+ \w+ ")
_DIGIT = re.compile(r"[0-9]")


def _jwt(candidate: Candidate) -> float:
    _, claims, signature = candidate.text.split(".")[:3]
    opening = base64.urlsafe_b64decode(claims[: min(len(claims), 64) // 4 * 4])
    # The subject of the sample token that most tutorials copy.
    return PLACEHOLDER if b'"1234567890"' in opening or is_placeholder(signature) else 0.9


def _is_stand_in(value: str) -> bool:
    return is_placeholder(value) or bool(_VARIABLE.search(value)) or _is_stock(value)


def _unless_stand_in(value: str, score: float) -> float:
    """Lower the score of a stand-in. People do use a stock word with digits and symbols added."""
    if not _is_stand_in(value):
        return score
    if is_placeholder(value) or _VARIABLE.search(value) or value.startswith(("$", "%")):
        return PLACEHOLDER
    decorated = _DIGIT.search(value) and _SYMBOL.search(_STOCK_WORD.sub("", value))
    return DOUBTFUL if decorated else PLACEHOLDER


def _is_stock(value: str) -> bool:
    """`mysecret123` is a stock password. A random one that happens to spell the word is not."""
    rest, count = _STOCK_WORD.subn("-", value)
    if not count:
        return _STOCK_PASSWORD.fullmatch(value) is not None
    return len(_CHANGE_OF_KIND.findall(rest)) < 3 or is_wordy(value.translate(_LEET))


def login_of(url: str) -> tuple[str, str]:
    """The user name and the password in a URL."""
    rest = url.partition("://")[2]
    login = rest.partition("/")[0].rpartition("@")[0]
    user, _, password = (login or rest.partition("@")[0]).partition(":")
    return user, password


def _url(candidate: Candidate) -> float:
    user, password = login_of(candidate.text)
    # With a slash, `user:password@` may really be `host:port/path@`.
    if "/" in password:
        on_the_web = candidate.text.startswith(("http", "ws"))
        if is_wordy(password) or (
            _PORT.match(password) and (on_the_web or not _is_noise(password))
        ):
            return 0.0
    in_capitals = password.isupper() and is_wordy(password)
    return PLACEHOLDER if password == user or in_capitals else _unless_stand_in(password, 0.9)


def _header(candidate: Candidate) -> float:
    if candidate.text.startswith("eyJ") and candidate.text.count(".") >= 2:
        return 0.0
    if is_placeholder(candidate.text):
        return PLACEHOLDER
    return 0.0 if is_wordy(candidate.text) else 0.8


def _quoted_word(candidate: Candidate) -> list[Part]:
    start = 1 + candidate.text.startswith("\\")
    score = _quoted_score(candidate.text[start:], candidate.before)
    return [Part(start, len(candidate.text), score)]


def _quoted_phrase(candidate: Candidate) -> list[Part]:
    start = 1 + candidate.text.startswith("\\")
    value = candidate.text[start:-start]
    words = value.split()
    # After `input("Password: "`, the quote closes a string and code follows.
    if len(words) < 2 or value[0] in " ),;" or words[0] in ("Bearer", "Basic"):
        return []
    score = _quoted_score(words[0], candidate.before)
    if score <= DOUBTFUL and _is_noise(value):
        score = _quoted_score(value, candidate.before)
    if score < DOUBTFUL and _could_be_passphrase(value, candidate.before):
        score = DOUBTFUL
    return [Part(start, start + len(value), score)]


def _could_be_passphrase(value: str, before: str) -> bool:
    """Labels and messages stand under such names too, so plain words count only in `NAME="..."`."""
    if not _ASSIGNS_A_PASSWORD.search(before) or _MESSAGE.search(value) or _is_template(value):
        return False
    return bool(_DIGIT.search(value) or _SYMBOL.search(value) or _SETS_A_VARIABLE.search(before))


def _is_template(value: str) -> bool:
    """Whether it is a placeholder, a variable, or the code between two joined strings."""
    return is_placeholder(value) or bool(_VARIABLE.search(value)) or value[0] in "+."


def _all_digits(candidate: Candidate) -> float:
    if candidate.after:
        return 0.0
    return PLACEHOLDER if _is_stand_in(candidate.text) else DOUBTFUL


def _quoted_score(value: str, before: str) -> float:
    if len(value) < 6 or value.startswith((r"\n", r"\r")):
        return 0.0
    return _score(_ESCAPE.sub("-", value), before, quoted=True)


def _bare(candidate: Candidate) -> list[Part]:
    """One run can hold several assignments, as in `token=none;password=...`."""
    text = candidate.text
    starts = [0, *(name.end() for name in _NEXT_ASSIGNMENT.finditer(text))]
    parts, covered = [], 0
    for start, following in zip(starts, [*starts[1:], len(text)], strict=True):
        if start < covered:
            continue
        before = (candidate.before + text[max(start - CONTEXT_BYTES, 0) : start])[-CONTEXT_BYTES:]
        value = _bare_value(text[start:following], before)
        score = _bare_score(value, before)
        if score > DOUBTFUL:
            value = _bare_value(text, before, start)
            covered = start + len(value)
        parts.append(Part(start, start + len(value), score))
    return parts


def _bare_value(text: str, before: str, start: int = 0) -> str:
    ends = _URL_VALUE_END if _IN_URL.search(before) else _BARE_END
    end = ends.search(text, start)
    run = text[start : end.start() if end else None]
    value = run.rstrip(".,:;*|\\\"'`)]}>\u2019\u201d")
    closes_its_own = run[len(value) :].startswith(")") and value.count("(") > value.count(")")
    return value + ")" * closes_its_own


def _bare_score(value: str, before: str) -> float:
    """Code may follow the first comma or bracket, so that part counts only if it is noise."""
    if _DJANGO_KEY.match(value):
        return _score(value, before, quoted=False)
    if _is_reference(value, before) or _PREFIXED_STRING.fullmatch(value):
        return 0.0
    call = _CALL.match(value)
    if call and _is_identifier(call[1]):
        return 0.0
    head = _leading(_HEAD, value).rstrip(".:*")
    score = _score(head, before, quoted=False) if len(head) >= 8 else 0.0
    if not score and len(value) >= 8 and _is_noise(value):
        return _score(value, before, quoted=False)
    return score


def _is_reference(value: str, before: str) -> bool:
    """Whether a bare value names a variable, an attribute or a type."""
    if not (reference := _REFERENCE.fullmatch(value)):
        return False
    name = reference[1]
    if _NAMES_A_PASSWORD.search(before[-40:]):
        # People make passwords of words too, so it takes a path or the word itself.
        like_code = re.search(r"(?i)[._]|->|::|password", name) and not _DIGIT.search(name)
        return bool(like_code) and is_identifier(name)
    if _QUALIFIED_TYPE.fullmatch(name):
        return True
    return is_identifier(name) or (name == value.lstrip("@~$*&") and is_wordy(name))


def _separated(candidate: Candidate) -> list[Part]:
    before, value = candidate.before, candidate.text
    name = _SEPARATED_NAME.search(before)
    label = before[: name.end(1)] + "=" if name else ""
    if before.endswith(('"', "'", "`", ">")):
        return [Part(0, len(value), _score(value, label, quoted=True))]
    value = _bare_value(value, label)
    return [Part(0, len(value), _bare_score(value, label))]


def password_score(value: str) -> float:
    """The score of a value that stands where a password belongs."""
    if len(value) < 6 or re.fullmatch(r"\$[A-Za-z_]\w*|(?:env|file):.*", value):
        return 0.0
    return _score(value, "password=", quoted=True)


def _names_something_else(before: str, value: str) -> bool:
    if _CLIENT_TOKEN.search(before) and _UUID.match(value):
        return True
    return _NAMES_SOMETHING_ELSE.search(before) is not None


def _score(value: str, before: str, quoted: bool) -> float:
    if _names_something_else(before[-32:], value) or _LOCATION.match(value):
        return 0.0
    if value.startswith("eyJ") and "." in value:
        return 0.0
    if _NAMES_A_PASSWORD.search(before[-40:]):
        plausible = _could_be_password(value, quoted)
    else:
        plausible = len(value) >= 16 and value.isascii() and not is_wordy(value)
        plausible = plausible and not _is_code(value)
    if not plausible:
        return 0.0
    return _unless_stand_in(value, 0.7)


def _is_code(value: str) -> bool:
    """Whether it is a regex, a module, a qualified name, a command's name or a sentence."""
    if _REGEX_OR_COMMAND.search(value) or _RELATIVE_MODULE.fullmatch(value):
        return True
    qualified = _QUALIFIER.search(value)
    return bool(qualified) and is_identifier("_" + re.sub(r"\W", "_", value))


def _introduced(candidate: Candidate) -> float:
    value, before = _leading(_INTRODUCED_VALUE, candidate.text), candidate.before[-64:]
    in_code = candidate.after and value == candidate.text
    if in_code or _names_something_else(before, value) or value.startswith("0x"):
        return 0.0
    least = 12 if "pass" in before.lower() else 20
    if len(value) < least or not _looks_random(value) or (least > 12 and is_identifier(value)):
        return 0.0
    return _unless_stand_in(value, 0.6)


def _leading(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.match(text)
    return match[0] if match else ""


def _is_mostly_words(value: str) -> bool:
    return 2 * sum(map(len, _SYLLABLES.findall(value))) > sum(map(str.isalnum, value))


def _is_identifier(name: str) -> bool:
    return is_wordy(name) or _is_mostly_words(name) or _is_mostly_words(name.rpartition(".")[2])


def _is_noise(value: str) -> bool:
    return value.isascii() and _looks_random(value) and not _is_mostly_words(value)


def _looks_random(value: str) -> bool:
    """Names put their digits in one or two places. Generated values scatter them."""
    scattered = len(_CHANGE_OF_KIND.findall(value)) >= max(len(value) // 8, 3)
    return scattered and _DIGIT.search(value) is not None and not is_wordy(value)


def _could_be_password(value: str, quoted: bool) -> bool:
    """People choose passwords, so a word with a digit or a symbol is enough."""
    if not any(map(str.isalpha, value)):
        return False
    if not quoted and is_wordy(value) and ("." in value or "_" in value or value.endswith("ed")):
        return False
    mixed = _DIGIT.search(value) or _SYMBOL.search(value)
    return bool(mixed) or (len(value) >= 12 and value.isascii() and not is_wordy(value))


PATTERNS = (
    Pattern("jwt", _JWT, _jwt),
    Pattern("connection_string", _URL, _url),
    Pattern("generic", _HEADER, _header),
    Pattern("generic", _QUOTED_WORD, _quoted_word),
    Pattern("generic", _QUOTED_PHRASE, _quoted_phrase),
    Pattern("generic", _BARE, _bare),
    Pattern("generic", _ALL_DIGITS, _all_digits),
    Pattern("generic", _INTRODUCED, _introduced),
    Pattern("generic", _SEPARATED + _SEPARATED_VALUE, _separated),
)
