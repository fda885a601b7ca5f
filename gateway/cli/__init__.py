"""The `scoregate` command. Each subcommand is a module, imported only when it runs."""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from gateway.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    parsed = parser().parse_args(arguments)

    from gateway.policy.mistakes import PolicyError
    from gateway.runtime.settings import StartError

    try:
        code: int = importlib.import_module(f"gateway.cli.{parsed.command}").main(parsed)
    except PolicyError as error:
        print(error, file=sys.stderr)
        return 2
    except StartError as error:
        print(f"scoregate: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # As in `scoregate scan big.jsonl | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    return code
