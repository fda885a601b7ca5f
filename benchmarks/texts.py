"""The text that the benchmark sends: answers, prompts and an agent's history."""

import json
import random
import re
from itertools import count, cycle
from pathlib import Path
from typing import Any

from benchmarks.scorers import PROMPT

Message = dict[str, Any]

KB = 1000
PROSE = (
    "Sourdough rises because wild yeast and bacteria ferment the sugars in flour. Feed the starter "
    "twice a day, keep it somewhere warm, and wait until it doubles before you bake. "
) * 24
ADDRESS = "ingrid.halvorsen@fjordmail.no"
"""Planted in the text, to prove that a filter acts."""
TOOLS = ("read_file", "search", "run_tests")


def read_answers(path: Path) -> list[str]:
    answers = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            text = json.loads(line)["text"]
        except (ValueError, KeyError, TypeError):
            text = None
        if not isinstance(text, str):
            raise ValueError(f"line {number} is not a JSON object with a string under `text`")
        answers.append(text)
    if sum(map(len, answers)) < 4 * KB:
        raise ValueError(f"it has fewer than {4 * KB:,} characters of text")
    return answers


class Texts:
    """Hands out the answers a kilobyte at a time, and repeats none until all have been used."""

    def __init__(self, answers: list[str]) -> None:
        self.answers = answers
        everything = "\n\n".join(answers)
        self._slices = cycle(everything[at : at + KB] for at in range(0, len(everything) - KB, KB))
        self._code = cycle(re.findall(r"```\w*\n(.{200,}?)```", everything, re.DOTALL) or [PROSE])
        self._serial = count(1)
        self._random = random.Random(7)

    def take(self, size: int = KB) -> str:
        return "".join(next(self._slices) for _ in range(-(-size // KB)))[:size]

    def planted(self, size: int = KB) -> str:
        """Text with `ADDRESS` near its end."""
        ending = f"\n\nWrite to {ADDRESS} for more."
        return self.take(size - len(ending)) + ending

    def new_prompt(self, size: int = KB) -> str:
        """A system prompt that no cache has seen."""
        # Prompts that differ only in their digits would share an index, so the name is in letters.
        name = str(next(self._serial)).translate(str.maketrans("0123456789", "abcdefghij"))
        opening = f"You staff desk {name}. "
        return opening + (PROMPT + self.take(max(size - len(PROMPT), 0)))[:size]

    def step(self) -> list[Message]:
        """An agent's tool call and its result, each unlike any before."""
        serial, tool = next(self._serial), self._random.choice(TOOLS)
        path = f"src/orders/part_{serial}.py"
        if tool == "read_file":
            lines = next(self._code)[: 4 * KB].splitlines()
            result = f"{path}\n" + "\n".join(f"{n:4}\t{line}" for n, line in enumerate(lines, 1))
        elif tool == "search":
            hits = [{"path": path, "line": n * 17, "text": self.take(240)} for n in range(6)]
            result = json.dumps({"hits": hits}, indent=1)
        else:
            times = (self._random.random() for _ in range(20))
            result = "\n".join(f"{path}::test_{n} PASSED {t:.2f}s" for n, t in enumerate(times))
        function = {"name": tool, "arguments": json.dumps({"path": path})}
        call = {"id": f"call_{serial}", "type": "function", "function": function}
        thought = f"Step {serial}. {self.take(self._random.randrange(80, 600))}"
        return [
            {"role": "assistant", "content": thought, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]

    def history(self, size: int) -> list[Message]:
        """About `size` bytes of an agent's turns. The first names `ADDRESS`."""
        turns: list[Message] = [{"role": "user", "content": self.planted()}]
        while size > 0:
            step = self.step()
            if self._random.random() < 0.1:
                step.append({"role": "user", "content": f"{len(turns)}. {self.take(300)}"})
            turns += step
            size -= len(json.dumps(step))
        return turns
