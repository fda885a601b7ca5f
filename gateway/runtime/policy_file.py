"""Finds the policy file, reads it, and notices when it changes."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gateway.core.text import decode
from gateway.policy.loading import BUILT_IN, built_in_text, load, load_store_url, preset_text
from gateway.policy.mistakes import PolicyError
from gateway.policy.policy import Policy
from gateway.runtime.settings import PRESETS

DEFAULT_PATH = Path("scoregate.yaml")
POLL_INTERVAL = 0.25


def policy_path(given: Path | None, preset: str | None = None) -> Path | None:
    """The policy file to use, or None for a preset or the built-in policy."""
    if preset:
        return None
    return given or (DEFAULT_PATH if DEFAULT_PATH.exists() else None)


@dataclass(frozen=True, slots=True)
class PolicyText:
    """A policy as it was read, from which another process can load the same one."""

    text: str = field(repr=False)
    path: Path | None = None
    preset: str | None = None

    def load(
        self,
        enforce: bool = False,
        offline: bool = False,
        unsampled: bool = False,
        variables: Mapping[str, str] = os.environ,
    ) -> Policy:
        if (path := self.path) is None:
            name = f"the {self.preset} preset" if self.preset else BUILT_IN
            return load(self.text, name, enforce=enforce, unsampled=unsampled)
        return load(
            self.text,
            str(path),
            variables=variables,
            folder=path.parent,
            enforce=enforce,
            offline=offline,
            unsampled=unsampled,
        )


def read_policy(
    path: Path | None,
    enforce: bool = False,
    offline: bool = False,
    preset: str | None = None,
    unsampled: bool = False,
) -> Policy:
    """The given preset or file, or else ./scoregate.yaml, or else the built-in policy."""
    return read_text(policy_path(path, preset), preset).load(enforce, offline, unsampled)


def read_store_url(path: Path | None, preset: str | None = None) -> str | None:
    """The `store_url` of the policy that `read_policy` would read."""
    if (path := policy_path(path, preset)) is None:
        return None
    return load_store_url(read_text(path).text, str(path), os.environ)


def read_text(path: Path | None, preset: str | None = None) -> PolicyText:
    if path is None:
        return PolicyText(preset_text(preset) if preset else built_in_text(), preset=preset)
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        hint = " `scoregate init` writes one." if isinstance(error, FileNotFoundError) else ""
        if str(path) in PRESETS:
            hint = f" For the preset of that name, pass --preset {path}."
        raise PolicyError(f"{path}: cannot read the policy: {error.strerror}.{hint}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise PolicyError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    return PolicyText(text, path)


class FileWatcher:
    """Polls a file, since notifications miss symlink swaps, bind mounts and network disks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded = self._stat()
        self._stopped = threading.Event()

    def start(self, changed: Callable[[], None]) -> None:
        threading.Thread(target=self._run, args=(changed,), name="policy", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, changed: Callable[[], None]) -> None:
        last = self._loaded
        while not self._stopped.wait(POLL_INTERVAL):
            previous, last = last, self._stat()
            # Wait until it stops changing: half a file can be a valid policy with fewer rules.
            if last == previous != self._loaded:
                self._loaded = last
                changed()

    def _stat(self) -> tuple[object, ...]:
        try:
            status = self._path.stat()
        except OSError as error:
            return (error.errno,)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
