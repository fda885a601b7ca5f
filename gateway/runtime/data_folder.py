"""The data folder, and the key in it."""

import os
import secrets
import tempfile
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import structlog

_KEY_FILE = "hash.key"
_OURS = ("*.sqlite3*", "ca", "exec.log", "lost+found", f"{_KEY_FILE}*")


def make_private(folder: Path) -> None:
    """A folder that holds other things too, such as a project's, keeps its mode."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not folder.stat().st_mode & 0o077:
        return
    if all(any(fnmatch(path.name, name) for name in _OURS) for path in folder.iterdir()):
        with suppress(PermissionError):  # A mounted volume can belong to someone else.
            folder.chmod(0o700)
            return
    log = structlog.get_logger()
    log.warning("others can list the data folder, though not read its files", folder=str(folder))


def hash_key(folder: Path) -> bytes:
    path = folder / _KEY_FILE
    if not path.exists():
        # Linked into place whole, since several processes can start at once.
        with tempfile.NamedTemporaryFile(prefix=_KEY_FILE, dir=folder) as draft:
            draft.write(secrets.token_hex(32).encode())
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    if key := path.read_bytes().strip():
        return key
    raise ValueError(f"{path} is empty: delete it, and a new key is made")
