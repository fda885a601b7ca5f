"""Finding and reading the policy."""

import os
from pathlib import Path

from gateway.core.text import decode
from gateway.policy.loading import BUILT_IN, built_in_text, load
from gateway.policy.mistakes import PolicyError
from gateway.policy.policy import Policy

DEFAULT_PATH = Path("scoregate.yaml")


def policy_path(given: Path | None) -> Path | None:
    """None stands for the built-in policy."""
    return given or (DEFAULT_PATH if DEFAULT_PATH.exists() else None)


def read_policy(path: Path | None, enforce: bool = False, offline: bool = False) -> Policy:
    """The given file, or else ./scoregate.yaml, or else the built-in policy."""
    if (path := policy_path(path)) is None:
        return load(built_in_text(), BUILT_IN, enforce=enforce)
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        hint = " `scoregate init` writes one." if isinstance(error, FileNotFoundError) else ""
        raise PolicyError(f"{path}: cannot read the policy: {error.strerror}.{hint}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise PolicyError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    return load(
        text, str(path), variables=os.environ, folder=path.parent, enforce=enforce, offline=offline
    )
