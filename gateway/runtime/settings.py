"""How a process is run. Each setting is a flag of `scoregate run` and a SCOREGATE_* variable."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

ROLES = ("proxy", "worker", "console")


class StartError(Exception):
    """A problem that the person running the command can fix. It is shown with no traceback."""


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ValueError("should be a port number, from 0 to 65535")
    return int(text)


def role_set(text: str) -> frozenset[str]:
    roles = frozenset(role.strip() for role in text.split(","))
    if not roles <= set(ROLES):
        raise ValueError(f"should be one or more of {','.join(ROLES)}")
    return roles


def switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("should be true or false")
    return text.lower() in ("1", "true", "yes", "on")


PARSERS: dict[str, Callable[[str], Any]] = {
    "config": Path,
    "host": str,
    "port": port_number,
    "console_port": port_number,
    "data_dir": Path,
    "roles": role_set,
    "enforce": switch,
    "console_token": str,
}


@dataclass(frozen=True, slots=True)
class Settings:
    config: Path | None = None
    host: str = "127.0.0.1"
    port: int = 8080
    console_port: int = 8081
    data_dir: Path = Path(".scoregate")
    roles: frozenset[str] = frozenset(ROLES)
    enforce: bool = False
    console_token: str | None = field(default=None, repr=False)

    @classmethod
    def from_variables(
        cls, variables: Mapping[str, str] = os.environ, flags: Mapping[str, Any] | None = None
    ) -> Self:
        """A flag wins over its variable."""
        values = {}
        for name, parse in PARSERS.items():
            flag, variable = (flags or {}).get(name), f"SCOREGATE_{name.upper()}"
            text = variables.get(variable) if flag is None else flag
            if text:
                try:
                    values[name] = parse(text)
                except ValueError as error:
                    given = variable if flag is None else f"--{name.replace('_', '-')}"
                    raise StartError(f"{given} {error}.") from None
        return cls(**values)

    @property
    def ca_folder(self) -> Path:
        return self.data_dir / "ca"
