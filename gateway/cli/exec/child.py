"""Running the program as if nothing stood between it and the shell."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


async def run(program: list[str], variables: Mapping[str, str]) -> int:
    """Run the program, and return its exit code as a shell gives it."""
    process: subprocess.Popen[bytes] | None = None

    def pass_on(number: int) -> None:
        # A terminal signals its whole foreground group, and a second Ctrl-C means more than one.
        if process and not (number in _FROM_KEYBOARD and _in_foreground()):
            process.send_signal(number)

    for number in _PASSED_ON:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
    try:
        # Our own descriptors are not inheritable, and those from the shell should be passed on.
        process = subprocess.Popen(program, env=variables, close_fds=False)
    except OSError as error:
        print(f"scoregate: cannot run {program[0]}: {error.strerror}.", file=sys.stderr)
        raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from None
    code = await asyncio.to_thread(process.wait)
    return code if code >= 0 else 128 - code


def _in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
