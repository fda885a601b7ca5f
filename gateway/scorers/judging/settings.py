"""A judge's entry in the policy."""

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr


class JudgeSettings(BaseModel):
    """An OpenAI-compatible endpoint, its model, and the limits on calling it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: HttpUrl
    model: str = Field(min_length=1)
    api_key: SecretStr | None = None
    timeout: float = Field(default=30, gt=0)
    """Seconds for one call."""
    concurrency: int = Field(default=16, ge=1)
    """Calls at once, over all the scorers that use it."""
    daily_calls: int | None = Field(default=None, ge=0)
    """Calls in a UTC day, retries included."""
    max_characters: int = Field(default=100_000, ge=1000)
    """The most characters of a reply in one call."""
    max_tokens: int | None = Field(default=None, ge=1)
    """The most tokens in an answer. No default: a reasoning model can spend any bound thinking."""
