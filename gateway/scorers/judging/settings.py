"""A judge's entry in the policy."""

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr


class JudgeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: HttpUrl
    model: str = Field(min_length=1)
    api_key: SecretStr | None = None
    timeout: float = Field(default=30, gt=0)
    """Seconds for one call."""
