"""Finding and reading the policy."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from gateway.core.text import decode
from gateway.policy.loading import BUILT_IN, built_in_text, load
from gateway.policy.mistakes import PolicyError
from gateway.policy.policy import Policy

DEFAULT_PATH = Path("scoregate.yaml")


def policy_path(given: Path | None) -> Path | None:
    """None stands for the built-in policy."""
    return given or (DEFAULT_PATH if DEFAULT_PATH.exists() else None)


@dataclass(frozen=True, slots=True)
class PolicyText:
    """A policy as it was read, from which another process can load the same one."""

    text: str = field(repr=False)
    path: Path | None = None

    def load(self, enforce: bool = False, offline: bool = False) -> Policy:
        if (path := self.path) is None:
            return load(self.text, BUILT_IN, enforce=enforce)
        return load(
            self.text,
            str(path),
            variables=os.environ,
            folder=path.parent,
            enforce=enforce,
            offline=offline,
        )


def read_policy(path: Path | None, enforce: bool = False, offline: bool = False) -> Policy:
    """The given file, or else ./scoregate.yaml, or else the built-in policy."""
    return read_text(policy_path(path)).load(enforce, offline)


def read_text(path: Path | None) -> PolicyText:
    if path is None:
        return PolicyText(built_in_text())
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        hint = " `scoregate init` writes one." if isinstance(error, FileNotFoundError) else ""
        raise PolicyError(f"{path}: cannot read the policy: {error.strerror}.{hint}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise PolicyError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    return PolicyText(text, path)
