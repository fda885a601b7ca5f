"""Credentials known by where they stand: in a command, a cookie or a signed link.

Most regexes start at a sign, and the check looks back for the command or the name. Looking back
holds nothing, so words such as "session" and "mysql" do not delay a stream.
"""

import re

from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.secrets.generic import password_score
from gateway.scorers.secrets.shape import PLACEHOLDER, is_identifier, is_placeholder, is_wordy

_ARGUMENT = r"""('[^'\r\n]{6,}'|"[^"\r\n]{6,}"|[^\s'"`\\\x1b-][^\s'"`\\\x1b]{5,})"""
_FLAG = (
    r"\B(?:-[pPawuU] ?|--?(?:(?:proxy-|ftp-|http-)?(?:user|password)|pass|auth|creds|pwd?"
    rf"|(?:store|key)pass|pass(?:in|out)?)[ =]){_ARGUMENT}"
)
_STATEMENT = (
    r"(?:(?i:identified (?:with \w+ )?by |(?:with|encrypted|login) password |requirepass "
    rf"""|masterauth )|PASSWORD |AUTH |ConvertTo-SecureString (?:-String )?){_ARGUMENT}"""
)
_LOGIN_PAIR = r"""(?:auth ?= ?|[bB]asic_?[aA]uth|Credentials?|\.login)\(["'][^"'\s]+["'], ?"""
_LOGIN_PAIR += r"""('[^'\s]{6,}'|"[^"\s]{6,}")"""
_AFTER_EQUALS = r"=([\w%.:~+/|!-]{15,}[\w+/-]=*)"
_TOKEN_IN_URL = r"://([\w-]{20,}):?@"
_NAMED_SESSION = r"""["'](?i:session(?:id)?|sid)["']: ?["']([\w%.:+/=-]{16,})"""
_USER_TOOL = (
    r"(?:htpasswd -\w*b\w* \S+ \S+ |net user \S+ |(?:sqlplus|expdp|impdp) (?:-\w )?\w+/)"
    r"""['"]?([^\s'"`@/]{6,})"""
)
_PIPED = (
    r"""echo (?:-n )?['"]?([^\s'"`]{6,128})['"]? ?\| ?"""
    r"(?:sudo -S|(?:docker|podman|helm registry) login|gh auth login)"
)
_DRIVER_LOGIN = r":([^\s:@,'\"]{6,64})@(?:tcp|unix)\("

_ON_THE_LINE = r"\b(?:[^\n|;&]|\\\n)* "
_TAKES_A_PASSWORD = re.compile(
    rf"\b(?:(?:mysql\w*|mariadb[\w-]*|7za?|unrar){_ON_THE_LINE}-p"
    rf"|(?:sshpass|login|mongo\w*|cqlsh|cypher-shell|rabbitmqadmin){_ON_THE_LINE}-p ?"
    rf"|(?:sqlcmd|bcp|osql|mosquitto_\w+|zip|unzip|ipmitool){_ON_THE_LINE}-P ?"
    rf"|(?:redis|valkey|keydb)-\w+{_ON_THE_LINE}-a |ldap\w+{_ON_THE_LINE}-w ?)\Z"
    r"|-(?:password|pass|pwd?|storepass|keypass|passin|passout)[ =]\Z"
)
_TAKES_A_LOGIN = re.compile(r"(?:-[uUa] ?|-(?:user|auth|creds)[ =])\Z")
_LOGIN = re.compile(r"[\w.@+/-]*[:%]")
_SESSION_COOKIE = re.compile(
    r"(?i)(?:(?:php|j|asp)sess(?:ion)?id\w*|asp\.net_sessionid|connect\.sid|\.aspxauth"
    r"|\.aspnetcore\.[\w.]+|(?:laravel|ci|user|_\w+)_session|wordpress_(?:logged_in|sec)_\w+"
    r"|cf_clearance|__(?:secure|host)-[\w.-]+|(?-i:\bsessionid)"
    r"|(?:cookies?\b|\s-b\s)[^\n]*(?:sess|sid|auth|login|remember|jwt|identity)[\w.-]*"
    r"|; ?[\w.-]*(?:session|sid|auth))=\Z"
)
_SIGNED_LINK = re.compile(
    r"(?i)(?:[?&;](?:sig|(?:x-\w+-)?signature|hmac|jwt)|[?&]key|/api/\S*[?&]code)=\Z"
)


def _unquoted(text: str) -> tuple[int, str]:
    return (1, text[1:-1]) if text[0] in "'\"" else (0, text.rstrip(".,;)"))


def _flag(candidate: Candidate) -> list[Part]:
    start, value = _unquoted(candidate.text)
    if _TAKES_A_PASSWORD.search(candidate.before):
        skipped = len("pass:") * value.startswith("pass:")
    elif _TAKES_A_LOGIN.search(candidate.before) and (login := _LOGIN.match(value)):
        skipped = login.end()
        if skipped == len(value) > 20 and not is_wordy(value):  # A key in place of the user name.
            return [Part(start, start + skipped - 1, password_score(value[:-1]))]
        # `docker run -u` and `date -u` take a pair too, but neither half of it is a password.
        if is_wordy(value[skipped:]) and not re.search(r"curl|http|smb", candidate.before):
            return []
        if value[0].isdigit() or value[0] == "+":
            return []
    else:
        return []
    return [Part(start + skipped, start + len(value), password_score(value[skipped:]))]


def _argument(candidate: Candidate) -> list[Part]:
    start, value = _unquoted(candidate.text)
    # Unquoted, "identified by" and "with password" are prose as often as they are SQL.
    if not start and candidate.before.endswith((" by ", " password ")):
        return []
    return [Part(start, start + len(value), password_score(value))]


def _random(value: str) -> float:
    if is_wordy(value) or is_identifier(value):
        return 0.0
    return PLACEHOLDER if is_placeholder(value) else 0.7


def _after_equals(candidate: Candidate) -> float:
    named = _SESSION_COOKIE.search(candidate.before) or _SIGNED_LINK.search(candidate.before)
    return _random(candidate.text) if named else 0.0


def _in_cookie_jar(candidate: Candidate) -> float:
    return _random(candidate.text) if "cookie" in candidate.before.lower() else 0.0


def _password(candidate: Candidate) -> float:
    return password_score(candidate.text)


PATTERNS = (
    Pattern("generic", _NAMED_SESSION, _in_cookie_jar),
    Pattern("generic", _USER_TOOL, _password),
    Pattern("generic", _PIPED, _password),
    Pattern("generic", _FLAG, _flag),
    Pattern("generic", _STATEMENT, _argument),
    Pattern("generic", _LOGIN_PAIR, _argument),
    Pattern("generic", _AFTER_EQUALS, _after_equals),
    Pattern("generic", _TOKEN_IN_URL, lambda candidate: _random(candidate.text)),
    Pattern("generic", _DRIVER_LOGIN, _password),
)
