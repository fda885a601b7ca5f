"""The proxy's listening sockets, and the room for their connections."""

import errno
import os
import resource
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gateway.runtime.settings import StartError

_BACKLOG = 4096
_ABSENT = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
_UNLIMITED_FILES = 10_240
"""macOS calls its hard limit infinite, and refuses more than this."""


@contextmanager
def listening(host: str, port: int) -> Iterator[list[socket.socket]]:
    """One socket for each address of `host`, all on one port."""
    with ExitStack() as stack:
        sockets: list[socket.socket] = []
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            found = []
        cause = "Not an address of this machine"
        for family, _, _, _, address in dict.fromkeys(found):
            where = (address[0], sockets[0].getsockname()[1] if sockets else port, *address[2:])
            try:
                made = socket.create_server(where, family=family, backlog=_BACKLOG)
            except OSError as error:
                cause = os.strerror(error.errno or 0)
                if error.errno in _ABSENT:  # As with ::1, where IPv6 is turned off.
                    continue
                sockets.clear()
                break
            sockets.append(stack.enter_context(made))
        if not sockets:
            raise StartError(
                f"cannot listen on {host}:{port}. {cause}. Choose another with --port or --host."
            )
        yield sockets


def allow_many_files() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, _UNLIMITED_FILES) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
