"""Which optional parts of a chat request an endpoint takes, learnt from its refusals."""

import re
from dataclasses import dataclass, replace
from typing import Any

_FORMATS = ("json_schema", "json_object", None)
_ABOUT_FORMAT = re.compile(r"response.?format|schema|json.?(object|mode)|structured|grammar")


@dataclass(frozen=True, slots=True)
class Dialect:
    format: str | None = _FORMATS[0]
    temperature: bool = True
    bound: str = "max_tokens"

    def fields(self, schema: dict[str, Any], strict: bool, tokens: int | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"temperature": 0} if self.temperature else {}
        if self.format:
            fields["response_format"] = {"type": self.format}
        if self.format == "json_schema":
            described = {"name": "verdict", "strict": strict, "schema": schema}
            fields["response_format"]["json_schema"] = described
        if tokens:
            fields[self.bound] = tokens
        return fields

    def after(self, complaint: str) -> "Dialect | None":
        """Without what a refusal names, if it names anything that is left to drop."""
        if self.bound == "max_tokens" and "max_completion_tokens" in complaint:
            return replace(self, bound="max_completion_tokens")
        # A complaint that names both may just be quoting the request, so the likelier goes first.
        if self.format and _ABOUT_FORMAT.search(complaint):
            return self.plainer()
        if self.temperature and "temperature" in complaint:
            return replace(self, temperature=False)
        return None

    def plainer(self) -> "Dialect | None":
        if self.format:
            return replace(self, format=_FORMATS[_FORMATS.index(self.format) + 1])
        return replace(self, temperature=False) if self.temperature else None
