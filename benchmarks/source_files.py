"""Counts the source files in which `secrets` or `pii` finds something.

    python -m benchmarks.source_files .venv --sample 1

The Python files under the folder are shuffled with a fixed seed and cut into samples that share no
file, so a change can be tuned on one sample and reported on another. Published packages hold next
to no live secrets, but they do name their authors, so the report counts each category apart.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gateway.core.conversation import Conversation
from gateway.scorers.base import BuildContext, Finding
from gateway.scorers.patterns.scorer import PatternScorer
from gateway.scorers.pii import Pii, PiiOptions
from gateway.scorers.secrets import Secrets, SecretsOptions

SEED = 13
THRESHOLD = 0.5


def sample(folder: Path, number: int, size: int) -> list[Path]:
    files = sorted(folder.rglob("*.py"))
    random.Random(SEED).shuffle(files)
    return files[number * size : (number + 1) * size]


def findings(scorers: list[PatternScorer], text: str) -> Iterator[Finding]:
    for scorer in scorers:
        found = scorer.scanner(Conversation()).feed(text, True)
        yield from (finding for finding in found if finding.value >= THRESHOLD)


def main() -> None:
    parser = argparse.ArgumentParser(description="Count the source files that raise an alarm.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=1, help="which sample, from 0")
    parser.add_argument("--size", type=int, default=2000, help="files in a sample")
    parser.add_argument("--show", action="store_true", help="print each finding in its context")
    args = parser.parse_args()
    scorers = [Secrets(SecretsOptions(), BuildContext()), Pii(PiiOptions(), BuildContext())]
    files = sample(args.folder, args.sample, args.size)
    by_category: Counter[str] = Counter()
    flagged = beyond_email = 0
    for path in files:
        text = path.read_text(encoding="utf-8", errors="replace")
        found = list(findings(scorers, text))
        categories = {finding.category for finding in found}
        by_category.update(categories)
        flagged += bool(categories)
        beyond_email += bool(categories - {"email"})
        for start, end, category, _ in found if args.show else ():
            before, value = text[max(start - 50, 0) : start], text[start:end][:70]
            print(f"{path.parent.name}/{path.name} {category} {before!r} {value!r}")
    print(f"{flagged} of {len(files)} files flagged, {beyond_email} for more than an email address")
    for category, count in by_category.most_common():
        print(f"{count:5} {category}")


if __name__ == "__main__":
    main()
