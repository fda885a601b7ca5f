"""The policy's `alerts`. No message here quotes a URL, a header or a secret."""

import base64
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from gateway.policy.mistakes import Mistake, suggest

ALL_RULES = "all"

type Rate = Literal["refusals", "unscanned", "leaks", "blocks", "markers_returned"]

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"([0-9]+(?:\.[0-9]+)?) *"
_MAKE_SECRET = "`openssl rand -base64 32` makes one."
_OR_HEADERS = "For a receiver that takes a token, give 'headers' instead."
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]+")
_OWN_HEADERS = re.compile(
    r"content-(type|length|encoding)|transfer-encoding|connection|webhook-(id|timestamp|signature)"
)
_KINDS = {
    "rules": ("per_app", "gather"),
    "rate": ("per_app", "above", "window", "min_count"),
    "queue_age": (),
}
"""Each key that says when to alert, and the keys that go with it."""


def _seconds(value: Any, longest: str) -> float:
    found = re.fullmatch(_NUMBER + "([smhd]?)", str(value).strip())
    if not found:
        raise ValueError("should be a duration, such as 30s, 5m or 1h")
    seconds = float(found[1]) * _UNITS[found[2]]
    if not 1 <= seconds <= int(longest[:-1]) * _UNITS[longest[-1]]:
        raise ValueError(f"should be from 1s to {longest}")
    return seconds


def _level(value: Any) -> float:
    found = re.fullmatch(_NUMBER + "(%?)", f"{value:.9f}" if type(value) is float else str(value))
    if not found or (share := float(found[1]) / (100 if found[2] else 1)) >= 1:
        raise ValueError("should be a share under 100%, such as 20% or 0.2")
    return share


def _names(value: Any) -> Any:
    if value == []:
        raise ValueError("should not be empty")
    return [value] if isinstance(value, str) else value


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def has_user(url: SecretStr) -> bool:
    return "@" in urlsplit(url.get_secret_value()).netloc


def _url(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not is_http_url(text) or re.search(r"\s", text):
        raise ValueError("should be a URL that starts with https:// or http://")
    return SecretStr(text)


def signing_key(secret: SecretStr) -> bytes:
    """Decode a webhook's secret as the Standard Webhooks libraries do."""
    text = "".join(secret.get_secret_value().split()).removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < 24:
        raise ValueError(f"should be at least 24 random bytes, in base64. {_MAKE_SECRET}")
    return key


def _secret(value: SecretStr) -> SecretStr:
    signing_key(value)
    return value


def _header_pairs(value: Any) -> tuple[tuple[str, str], ...]:
    """A mapping of HTTP headers, as pairs that can be hashed. Names are put in lower case."""
    if not isinstance(value, dict | None):
        raise ValueError('should map names to values, as in {Authorization: "Bearer ${TOKEN}"}')
    headers: dict[str, str] = {}
    for given, content in (value or {}).items():
        if not (isinstance(given, str) and _HEADER_NAME.fullmatch(given)):
            raise ValueError("has a name that no header can have. Check its spaces and colons")
        if _OWN_HEADERS.fullmatch(name := given.lower()):
            raise ValueError(f"should not have {name}, which Scoregate sets itself")
        if name in headers:
            raise ValueError("has one name twice, in different case. Keep one")
        if not (isinstance(content, str) and _HEADER_VALUE.fullmatch(content.strip())):
            raise ValueError("should have one line of ASCII text, in quotes, for each name")
        headers[name] = content.strip()
    return tuple(headers.items())


type Headers = Annotated[tuple[tuple[str, SecretStr], ...], BeforeValidator(_header_pairs)]
type Duration = Annotated[float, BeforeValidator(lambda value: _seconds(value, "24h"))]
type LongDuration = Annotated[float, BeforeValidator(lambda value: _seconds(value, "7d"))]
type Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
type Url = Annotated[SecretStr, AfterValidator(_url)]


class AlertEntry(BaseModel):
    """One entry under `alerts`. It is hashable, so that it is recognised after a reload."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: str | None = Field(default=None, min_length=1, max_length=100)

    rules: Names | None = None
    gather: Duration = 30
    rate: Rate | None = None
    above: Annotated[float, BeforeValidator(_level)] = 0
    window: Duration = 300
    min_count: int = Field(default=20, ge=1)
    queue_age: Duration | None = None

    per_app: bool = False
    cooldown: Duration = 300

    webhook: Url | None = None
    secret: Annotated[SecretStr, AfterValidator(_secret)] | None = None
    headers: Headers = ()
    slack: Url | None = None


def stands_for(name: str, rule: str) -> bool:
    """Whether `name` refers to `rule`. For `scorer:action`, the scorer's name is enough."""
    return name in (ALL_RULES, rule, rule.partition(":")[0])


def alert_mistakes(alerts: Sequence[AlertEntry], rules: Sequence[str]) -> Iterator[Mistake]:
    for place, entry in enumerate(alerts):
        for key, message in (*_when_mistakes(entry, rules), *_where_mistakes(entry)):
            yield Mistake(("alerts", place, key) if key else ("alerts", place), message)


def _when_mistakes(entry: AlertEntry, rules: Sequence[str]) -> Iterator[tuple[str, str]]:
    kinds = [kind for kind in _KINDS if getattr(entry, kind) is not None]
    if not kinds:
        yield "", "does not say when to alert. Add 'rules', 'rate' or 'queue_age'."
        return
    if len(kinds) > 1:
        yield kinds[1], f"cannot share an alert with '{kinds[0]}'. Give each its own entry."
        return
    for key in entry.model_fields_set - set(_KINDS[kinds[0]]):
        if owners := " or ".join(f"'{kind}'" for kind, keys in _KINDS.items() if key in keys):
            yield key, f"goes with {owners}, not with '{kinds[0]}'. Remove it."
    if entry.rate and "above" not in entry.model_fields_set:
        yield "rate", "needs a level. Add one, such as 'above: 20%'."
    for name in entry.rules or ():
        if name != ALL_RULES and not any(stands_for(name, rule) for rule in rules):
            yield "rules", f"no rule is named '{name}'. {suggest(name, [*rules, ALL_RULES])}"


def _where_mistakes(entry: AlertEntry) -> Iterator[tuple[str, str]]:
    if not (entry.webhook or entry.slack):
        yield "", "has nowhere to go. Add a URL under 'webhook' or 'slack'."
    elif entry.webhook and not (entry.secret or entry.headers):
        yield "webhook", f"needs a 'secret' to sign with. {_MAKE_SECRET} {_OR_HEADERS}"
    elif entry.secret and not entry.webhook:
        yield "secret", "signs only a 'webhook', and this alert has none. Remove it."
    elif entry.headers and not entry.webhook:
        yield "headers", "go only to a 'webhook', and this alert has none. Remove them."
    elif entry.webhook and has_user(entry.webhook) and "authorization" in dict(entry.headers):
        yield "headers", "has Authorization, and the webhook's URL has a user. Keep one."
