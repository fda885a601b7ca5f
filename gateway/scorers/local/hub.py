"""Where a model's files are: on the Hugging Face hub, through its cache, or in a folder."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gateway.scorers.base import Failure, OptionError

type Device = Literal["auto", "cpu", "cuda"]

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


class _Unreachable(Failure):
    """The hub cannot be reached, and the file is not cached."""


@dataclass(frozen=True, slots=True)
class ModelSource:
    """One model's files: a name and revision on the hub, or a folder."""

    name: str
    revision: str | None = None
    folder: Path | None = None

    def file(self, name: str) -> Path | None:
        """A file that the model may lack. Offline, one that is not cached counts as lacking."""
        try:
            return self._find(name)
        except _Unreachable:
            return None

    def first(self, *names: str, advice: str = "") -> Path:
        """The first of these files that the model has, downloaded if need be."""
        unreachable = None
        for name in names:
            try:
                if path := self._find(name):
                    return path
            except _Unreachable as error:
                unreachable = unreachable or error
        raise unreachable or Failure(f"{self.name} has no {' or '.join(names)}{advice}")

    def commit(self) -> str | None:
        """The commit that the revision stands for now. The cache names its folders by commit."""
        return None if self.folder else self.first("config.json").parent.name

    def _find(self, name: str) -> Path | None:
        if self.folder is None:
            return self._download(name)
        if not self.folder.is_dir():
            raise Failure(f"there is no model folder {self.folder}")
        return self.folder / name if (self.folder / name).is_file() else None

    def _download(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.name, name, revision=self.revision)
        pinned = re.fullmatch(r"[0-9a-f]{40}", self.revision or "")
        if cached is not None and pinned:
            return Path(cached) if isinstance(cached, str) else None
        # On a terminal the hub draws a bar. A log gets only this line.
        if cached is None and name.endswith((".onnx", ".safetensors")):
            print(f"Downloading {name} of {self.name}", file=sys.stderr, flush=True)
        token = os.environ.get("HF_TOKEN") or os.environ.get("HUGGINGFACE_TOKEN") or None
        try:
            return Path(hf_hub_download(self.name, name, revision=self.revision, token=token))
        except Exception as error:
            # In our own words, since the hub's messages can hold a signed URL.
            problem = f"cannot download {name} of {self.name}"
            status = _status(error) or _status(error.__cause__)
            if isinstance(error, errors.RevisionNotFoundError):
                raise Failure(f"{problem}: it has no revision {self.revision}") from None
            # config.json is always fetched first, so its 404 is the one about the model itself.
            if status == 404 and name != "config.json":
                return None
            if status in (401, 403, 404):
                raise Failure(
                    f"{problem}: the hub answered {status}. Check the name and revision, "
                    "and set HF_TOKEN if the model is gated or private"
                ) from None
            if isinstance(error, errors.LocalEntryNotFoundError):
                raise _Unreachable(f"{problem}: the hub cannot be reached") from None
            cause = status or getattr(error, "strerror", None) or type(error).__name__
            raise Failure(f"{problem} ({cause})") from None


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def locate(name: str, revision: str | None, base: Path, key: str) -> ModelSource:
    """Resolve a model's name. A folder need not exist: proxies load the same policy."""
    path = base / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user.)
    if name.startswith((".", "~")) or Path(name).is_absolute() or (name and os.path.isdir(path)):  # noqa: PTH112
        return ModelSource(name, folder=path.resolve())
    if not _HUB_NAME.fullmatch(name):
        raise OptionError("this should be a hub name such as owner/model, or a ./folder", key)
    return ModelSource(name, revision)
