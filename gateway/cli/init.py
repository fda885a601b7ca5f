"""`scoregate init`"""

from argparse import Namespace

from gateway.runtime.policy_file import DEFAULT_PATH, read_text
from gateway.runtime.settings import Settings, StartError


def main(arguments: Namespace) -> int:
    path = arguments.file or DEFAULT_PATH
    preset = Settings.from_variables({}, {"preset": arguments.preset}).preset
    text = read_text(None, preset).text
    try:
        with path.open("w" if arguments.force else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise StartError(f"{path} exists already. Pass --force to replace it.") from None
    except OSError as error:
        raise StartError(f"cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {path}, in shadow mode. Edit it, then run: scoregate check {path}")
    if preset:
        print("The provider gets the real values until you pass --enforce, or set mode: enforce.")
        print(f"For cases to test it by: scoregate test --preset {preset} --print-examples")
    return 0
