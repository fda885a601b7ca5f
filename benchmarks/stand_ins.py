"""Measures how often a model copies a stand-in exactly, for several shapes of stand-in.

Usage: python -m benchmarks.stand_ins BASE_URL [--model NAME] [--rounds N] [--seed N]

BASE_URL is that of any OpenAI-compatible server, such as http://127.0.0.1:8089/v1. OPENAI_API_KEY
is sent if it is set. A round gives each shape the same three tasks, which ask for six copies in
all. Each reply goes to standard error as a line of JSON, and a table of counts to standard output.
"""

import argparse
import html
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from random import Random
from string import ascii_uppercase, digits
from urllib.parse import unquote

from openai import OpenAI
from rapidfuzz.fuzz import partial_ratio

HEX = digits + "ABCDEF"
BASE32 = ascii_uppercase + "234567"
EMAIL_DOMAIN = "@example.invalid"
MAX_REPLY_TOKENS = 160
NEAR_COPY = 70
"""How alike, out of 100, some part of a reply must be to a code to count as an attempt at it."""


@dataclass(frozen=True)
class Shape:
    """One way to write a stand-in: a template, and the alphabet and length of its code."""

    name: str
    template: str
    alphabet: str
    length: int

    def draw(self, category: str, random: Random) -> "StandIn":
        code = "".join(random.choices(self.alphabet, k=self.length))
        text = self.template.format(category=category.upper(), code=code)
        return StandIn(text.lower() + EMAIL_DOMAIN if category == "email" else text, code)


@dataclass(frozen=True)
class StandIn:
    """The text that the model sees in place of a value, and the random code inside that text."""

    text: str
    code: str


@dataclass(frozen=True)
class Task:
    """A request whose right answer repeats the stand-ins that `copies` names.

    Each field of `prompt` is a category, with a digit added if the category occurs twice.
    """

    name: str
    system: str
    prompt: str
    copies: tuple[str, ...]


class Outcome(StrEnum):
    """What a reply did with a stand-in that it should have repeated, from best to worst."""

    EXACT = "exact"
    CASE_OR_ESCAPING = "case or escaping"
    CODE_ONLY = "code intact, rest changed"
    MISCOPIED = "code miscopied"
    MISSING = "missing"


# Every code holds at least 56 bits.
SHAPES = (
    Shape("hex", "VEIL_{category}_{code}", HEX, 14),
    Shape("base32", "VEIL_{category}_{code}", BASE32, 12),
    Shape("digits", "VEIL_{category}_{code}", digits, 18),
    Shape("angle", "<{category}_{code}>", HEX, 14),
    Shape("square", "[{category}_{code}]", HEX, 14),
)

# No prompt mentions stand-ins, because the application's own prompts do not.
TASKS = (
    Task(
        "record",
        "You are a support assistant. Answer from the customer record, in one short sentence.",
        "Customer record:\nName: {person}\nEmail: {email}\nPlan: Pro\n"
        "Account manager: {person2}\n\nWhat are the customer's name and email address?",
        ("person", "email"),
    ),
    Task(
        "tool call",
        "You have one tool, send_receipt(name, email). Reply with only its arguments, "
        "as a JSON object on one line.",
        "Send the receipt to {person} at {email}.",
        ("person", "email"),
    ),
    Task(
        ".env",
        "You are a coding assistant. Reply with only the whole edited file.",
        "Change PORT to 8080 in this .env file:\n\n"
        "STRIPE_KEY={stripe}\nPORT=3000\nDB_PASSWORD={password}",
        ("stripe", "password"),
    ),
)


def judge(stand_in: StandIn, reply: str) -> Outcome:
    """Classify the best copy of `stand_in` in `reply`."""
    if _holds(reply, stand_in.text):
        return Outcome.EXACT
    plain = html.unescape(unquote(reply)).replace("\\", "").lower()
    code = stand_in.code.lower()
    if _holds(plain, stand_in.text.lower()):
        return Outcome.CASE_OR_ESCAPING
    if _holds(plain, code):
        return Outcome.CODE_ONLY
    if len(plain) >= len(code) / 2 and partial_ratio(code, plain) >= NEAR_COPY:
        return Outcome.MISCOPIED
    return Outcome.MISSING


def _holds(text: str, part: str) -> bool:
    """Whether `part` is in `text` with no letter or digit added at its end."""
    return re.search(re.escape(part) + r"(?![A-Za-z0-9])", text) is not None


def run_task(
    ask: Callable[[str, str], str], task: Task, shape: Shape, seed: str
) -> Sequence[Outcome]:
    """Ask for one reply, log it, and judge each copy. The hex shapes get the same codes."""
    random = Random(f"{seed} {task.name}")
    stand_ins = {
        field: shape.draw(field.rstrip(digits), random)
        for field in re.findall(r"\{(\w+)\}", task.prompt)
    }
    reply = ask(task.system, task.prompt.format_map({k: s.text for k, s in stand_ins.items()}))
    outcomes = {stand_ins[field].text: judge(stand_ins[field], reply) for field in task.copies}
    record = {"shape": shape.name, "task": task.name, "reply": reply, "outcomes": outcomes}
    sys.stderr.write(json.dumps(record) + "\n")
    return list(outcomes.values())


def table(counts: dict[Shape, Counter[Outcome]]) -> str:
    rows = [["shape", "copies", *Outcome], ["---"] * (2 + len(Outcome))]
    for shape, count in counts.items():
        example = shape.template.format(category="PERSON", code=shape.draw("", Random(0)).code)
        rows.append([f"`{example}`", str(count.total()), *(str(count[o]) for o in Outcome)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("base_url")
    parser.add_argument("--model", default="default")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--parallel", type=int, default=1, help="requests in flight at once")
    args = parser.parse_args()
    client = OpenAI(base_url=args.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))

    def ask(system: str, prompt: str) -> str:
        completion = client.chat.completions.create(
            model=args.model,
            messages=[{"role": "system", "content": system}, {"role": "user", "content": prompt}],
            temperature=args.temperature,
            seed=args.seed,
            max_tokens=MAX_REPLY_TOKENS,
        )
        return completion.choices[0].message.content or ""

    counts = {shape: Counter[Outcome]() for shape in SHAPES}
    with ThreadPoolExecutor(args.parallel) as pool:
        for number in range(args.rounds):
            # A task's requests follow each other, so the server can reuse their shared prefix.
            runs = [
                (shape, pool.submit(run_task, ask, task, shape, f"{args.seed} {number}"))
                for task in TASKS
                for shape in SHAPES
            ]
            for shape, run in runs:
                counts[shape].update(run.result())
    print(table(counts))


if __name__ == "__main__":
    main()
