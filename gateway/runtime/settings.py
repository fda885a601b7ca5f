"""How a process is run. Each setting is a flag of `scoregate run` and a SCOREGATE_* variable."""

import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

ROLES = ("proxy", "worker", "console")
PRESETS = ("coding-agent", "support-bot")
MAX_WORKERS = 256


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


def preset_name(text: str) -> str:
    if text not in PRESETS:
        raise ValueError(f"should be {' or '.join(PRESETS)}")
    return text


def process_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_WORKERS:
        raise ValueError(f"should be a number of processes, from 1 to {MAX_WORKERS}")
    return int(text)


def seconds(text: str) -> float:
    if not re.fullmatch(r"(\d{1,9}(\.\d*)?|\.\d+)s?", text):
        raise ValueError("should be a number of seconds, such as 25 or 0.5")
    return float(text.removesuffix("s"))


def switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("should be true or false")
    return text.lower() in ("1", "true", "yes", "on")


def proxy_url(text: str) -> str:
    text = text if "://" in text else f"http://{text}"
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # Its message can quote the password.
        valid = False
    if not valid:
        raise ValueError("should be a URL such as http://user:password@proxy.example:3128")
    return text


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


PARSERS: dict[str, Callable[[str], Any]] = {
    "config": Path,
    "preset": preset_name,
    "host": str,
    "port": port_number,
    "console_port": port_number,
    "data_dir": Path,
    "roles": role_set,
    "workers": process_count,
    "drain_delay": seconds,
    "grace": seconds,
    "enforce": switch,
    "console_token": str,
    "console_read_token": str,
    "console_hosts": lambda text: tuple(host.strip().lower() for host in text.split(",")),
    "hash_key": str,
    "upstream_ca": Path,
    "upstream_proxy": proxy_url,
    "tls_cert": Path,
    "tls_key": Path,
}


@dataclass(frozen=True, slots=True)
class Settings:
    """The parsed flags and variables of one process."""

    config: Path | None = None
    host: str = "127.0.0.1"
    port: int = 8080
    console_port: int = 8081
    data_dir: Path = Path(".scoregate")
    roles: frozenset[str] = frozenset(ROLES)
    workers: int = 1
    drain_delay: float = 0
    grace: float = 25
    enforce: bool = False
    console_token: str | None = field(default=None, repr=False)
    console_read_token: str | None = field(default=None, repr=False)
    console_hosts: tuple[str, ...] = ()
    hash_key: str | None = field(default=None, repr=False)
    upstream_ca: Path | None = None
    upstream_proxy: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    preset: str | None = None

    def __post_init__(self) -> None:
        if self.preset and self.config:
            raise StartError(
                "--preset and --config (or their SCOREGATE_ variables) each name a whole policy, "
                "so give only one. To edit the preset, write it to a file: "
                f"scoregate init --preset {self.preset}"
            )
        if self.tls_key and not self.tls_cert:
            raise StartError("--tls-key needs --tls-cert.")
        if self.console_read_token and self.console_read_token == self.console_token:
            raise StartError("SCOREGATE_CONSOLE_READ_TOKEN has to differ from the console's token.")

    @classmethod
    def from_variables(
        cls, variables: Mapping[str, str] = os.environ, flags: Mapping[str, Any] | None = None
    ) -> Self:
        """A flag wins over its variable. --config and --preset win over each other's too."""
        values = {}
        if flags and (flags.get("config") or flags.get("preset")):
            policy_variables = ("SCOREGATE_CONFIG", "SCOREGATE_PRESET")
            variables = {k: v for k, v in variables.items() if k not in policy_variables}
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
