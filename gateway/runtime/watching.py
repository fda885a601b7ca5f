"""Noticing that the policy file has changed."""

import threading
from collections.abc import Callable
from pathlib import Path

INTERVAL = 0.25

type _Look = tuple[object, ...]


class Watcher:
    """It polls, since notifications miss symlink swaps, bind mounts and network file systems."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded = self._look()
        self._stopped = threading.Event()

    def start(self, changed: Callable[[], None]) -> None:
        threading.Thread(target=self._run, args=(changed,), name="policy", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, changed: Callable[[], None]) -> None:
        last = self._loaded
        while not self._stopped.wait(INTERVAL):
            previous, last = last, self._look()
            # Only once it has stood still: half a file can be a valid policy with fewer rules.
            if last == previous != self._loaded:
                self._loaded = last
                changed()

    def _look(self) -> _Look:
        try:
            status = self._path.stat()
        except OSError as error:
            return (error.errno,)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
