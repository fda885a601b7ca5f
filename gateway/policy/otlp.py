"""The policy's `otlp`. No message here quotes the endpoint or a header."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr

from gateway.policy.alerts import Headers, Url, has_user
from gateway.scorers.base import Failure
from gateway.scorers.extras import require


def _base_url(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().rstrip("/")
    if has_user(value) or "?" in text or "#" in text:
        raise ValueError("should have no user, query or fragment. Put a token under 'headers'")
    if text.endswith(("/v1/traces", "/v1/logs")):
        raise ValueError("should be the collector's base URL, without /v1/traces or /v1/logs")
    return SecretStr(text)


class OtlpSettings(BaseModel):
    """The OpenTelemetry collector that spans and log events are sent to."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    endpoint: Annotated[Url, AfterValidator(_base_url)]
    headers: Headers = ()


def missing_sdk(settings: OtlpSettings | None) -> str | None:
    """The install command, in a sentence, if these settings need an extra that is absent."""
    try:
        if settings:
            require("otlp", "opentelemetry.sdk.logs", "opentelemetry.exporter.otlp.proto.http")
    except Failure as error:
        return f"'otlp' cannot export from here: {error}"
    return None
