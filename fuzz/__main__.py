"""`make fuzz`: runs each target in turn, in a process of its own, for a bounded time."""

import subprocess
import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from random import Random

from fuzz import TARGETS

WORK = Path(__file__).parent / "work"


def main() -> int:
    parser = ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check one saved input")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"{min(unknown)} is not one of {', '.join(TARGETS)}")
    if options.seconds < 1:
        parser.error("--seconds has to be 1 or more")
    if options.replay:
        if len(options.targets) != 1:
            parser.error("--replay needs one target")
        import_module(f"fuzz.{options.targets[0]}").check(options.replay.read_bytes())
    elif len(options.targets) == 1:
        fuzz(options.targets[0], options.seconds)
    else:
        # libFuzzer ends its process when it is done.
        command = [sys.executable, "-m", "fuzz", f"--seconds={options.seconds}"]
        failed = [name for name in options.targets or TARGETS if subprocess.call([*command, name])]
        print(f"Findings in {', '.join(failed)}: see {WORK}" if failed else "No findings.")
        return bool(failed)
    return 0


def fuzz(name: str, seconds: int) -> None:
    import atheris

    with atheris.instrument_imports(include=["gateway"]):
        target = import_module(f"fuzz.{name}")
        seeds = target.seeds()
        for seed in seeds:  # Formats and scorers are imported on first use.
            target.check(seed)
    corpus, words = WORK / name, WORK / f"{name}.dict"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in getattr(target, "WORDS", ()))
    words.write_text("# The target's WORDS.\n" + "".join(f'"{word}"\n' for word in escaped))

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        random = Random(seed)
        if hasattr(target, "mutate") and random.random() < 0.7:
            return bytes(target.mutate(data, random)[:most])
        return bytes(atheris.Mutate(data, most))

    print(f"Fuzzing {name} for {seconds} s", flush=True)
    flags = [f"-max_total_time={seconds}", "-max_len=8192", "-timeout=20", f"-dict={words}"]
    flags += ["-verbosity=0", "-print_final_stats=1", f"-artifact_prefix={WORK}/{name}-"]
    atheris.Setup([name, str(corpus), *flags], target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
