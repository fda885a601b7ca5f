"""The policy file, key for key."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
)

from gateway.core.event import Recording
from gateway.core.limits import Limits
from gateway.core.reply import Channel
from gateway.core.score import Origin
from gateway.policy.alerts import AlertEntry, is_http_url
from gateway.policy.lockouts import LockoutEntry
from gateway.policy.otlp import OtlpSettings
from gateway.scorers.judging.settings import JudgeSettings

VERSION = 1
DEFAULT_NOTICE = "This content was blocked by policy (Scoregate event {id})."
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "WS")
"""The methods that `pass_paths` can name. WS is the opening of a WebSocket."""

type Mode = Literal["enforce", "shadow"]
type OnError = Literal["block", "pass"]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _http_url(value: str) -> str:
    if not is_http_url(value):
        raise ValueError("should be a URL that starts with http:// or https://")
    url = urlsplit(value)
    if url.username or url.query or url.fragment:
        raise ValueError("should have no user, query or fragment; the app sends its own")
    return value.rstrip("/")


def split_pass_path(entry: str) -> tuple[str | None, str]:
    """The method of an entry of `pass_paths`, if it names one, and its path."""
    words = entry.split(maxsplit=1)
    if not words or words[0].startswith(("/", "*")):
        return None, entry
    method = words[0].upper()
    if len(words) == 1 and method not in METHODS:
        return None, entry
    if method not in METHODS:
        raise ValueError(f"should start with a path, or with one of {', '.join(METHODS)}")
    if len(words) == 1 or not words[1].startswith(("/", "*")):
        raise ValueError(f"should have a path after its method, as in '{method} /v1/files'")
    return method, words[1].rstrip()


def _pass_path(entry: str) -> str:
    split_pass_path(entry)
    return entry


def _redis_url(value: SecretStr) -> SecretStr:
    schemes = ("redis://", "rediss://", "redis+sentinel://", "rediss+sentinel://", "unix://")
    if not value.get_secret_value().startswith(schemes):
        raise ValueError(f"should start with {', '.join(schemes[:-1])} or {schemes[-1]}")
    return value


def _store_url(value: SecretStr) -> SecretStr:
    if not value.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ValueError("should start with postgresql:// or postgres://")
    return value


def _known_version(value: int) -> int:
    if value != VERSION:
        raise ValueError(f"this Scoregate reads version {VERSION}")
    return value


type Some[T] = Annotated[list[T], BeforeValidator(_listed), Field(min_length=1)]
type Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
type Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_a_boolean)]
type Seconds = Annotated[float, Field(gt=0, le=3600), BeforeValidator(_not_a_boolean)]


class Section(BaseModel):
    """A mapping in the policy file. An unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class UpstreamEntry(Section):
    """One entry under `upstreams`."""

    url: Annotated[str, AfterValidator(_http_url)] | None = None
    hosts: Some[str] | None = None
    pass_paths: Some[Annotated[str, AfterValidator(_pass_path)]] | None = None


class AppEntry(Section):
    """One entry under `apps`."""

    tokens: Some[Annotated[SecretStr, Field(min_length=1)]]


class RuleEntry(Section):
    """One entry under `rules`."""

    scorer: str
    action: Literal["log", "pseudonymize", "redact", "block"]
    name: str | None = Field(default=None, min_length=1)
    threshold: Share = 0.5
    categories: Some[str] | None = None
    channels: Some[Channel] | None = None
    tools: Some[str] | None = None
    ignore_origins: Some[Origin] | None = None
    direction: Literal["response", "request", "both"] = "response"
    apps: Some[str] | None = None
    except_apps: Some[str] | None = None
    models: Some[str] | None = None
    sample: Share = 1
    mode: Mode | None = None
    on_error: OnError | None = None
    wait: Seconds | None = None


class Retention(Section):
    """How long events are kept, and how much room they may take."""

    days: Annotated[float, Field(gt=0, le=36500), BeforeValidator(_not_a_boolean)] | None = 30
    size: Annotated[ByteSize, Field(ge=1 << 20)] | None = ByteSize(10 << 30)


class PolicyFile(Section):
    """The whole file, validated but not yet compiled."""

    version: Annotated[int, AfterValidator(_known_version)] = VERSION
    mode: Mode = "enforce"
    on_error: OnError = "block"
    block_style: Literal["filter", "error"] = "filter"
    notice: str = DEFAULT_NOTICE
    upstreams: dict[Name, UpstreamEntry] = {}
    apps: dict[Name, AppEntry] = {}
    tunnel_hosts: Annotated[list[str], BeforeValidator(_listed)] = []
    redis_url: Annotated[SecretStr, AfterValidator(_redis_url)] | None = None
    store_url: Annotated[SecretStr, AfterValidator(_store_url)] | None = None
    judges: dict[Name, JudgeSettings] = {}
    scorers: dict[Name, dict[str, Any]] = {}
    rules: list[RuleEntry]
    limits: Limits = Limits()
    record: Recording = "excerpt"
    retention: Retention = Retention()
    alerts: list[AlertEntry] = []
    otlp: OtlpSettings | None = None
    lockouts: list[LockoutEntry] = []
