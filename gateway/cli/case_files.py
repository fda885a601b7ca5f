"""Reading the cases that `scoregate test` runs, from a YAML list or from JSONL."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

from gateway.cli.rows import BadRow, json_records, read_file, shown_name
from gateway.core.text import join_surrogates
from gateway.engine.cases import Case
from gateway.policy.mistakes import key_text, translate
from gateway.runtime.settings import StartError

_MAX_MISTAKES = 20
_MAX_CASE_CHARS = 64 << 20
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TEXT_KEYS = {"name", "app", "model", "system", "user", "tool_result", "response"}
_YAML_TAG = "tag:yaml.org,2002:"


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


type Texts = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]


class Expectation(BaseModel):
    """What has to hold of a case's result. A part that is left out is not compared."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    action: Literal["pass", "log", "pseudonymize", "redact", "block"] | None = None
    rules: Texts | None = None
    contains: Texts | None = None
    lacks: Texts | None = None


class NamedCase(Case):
    """A case as a file holds it: with its name, and what is expected of it."""

    name: str | None = None
    expect: Expectation | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """A case, and where it was written."""

    file: str
    line: int
    case: NamedCase

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def name(self) -> str:
        return self.case.name or f"the case on line {self.line}"


def examples_text(preset: str) -> str:
    """The example cases that come with a preset."""
    path = files("gateway.policy").joinpath("presets", f"{preset}.cases.yaml")
    return path.read_text(encoding="utf-8")


def read_cases(name: str) -> list[Entry]:
    """The cases in the file `name`, or on standard input for -. Raises `StartError`."""
    return parse_cases(read_file(name), shown_name(name))


def parse_cases(text: str, name: str) -> list[Entry]:
    """Raises `StartError`, with a line for each mistake. No line quotes a case's text."""
    suffix = Path(name).suffix.lower()
    is_json = suffix in _JSON_SUFFIXES or re.match(r'[\s\ufeff]*\{\s*"', text)
    entries, mistakes = [], []
    try:
        for line, record in json_records(text) if is_json else _yaml_records(text):
            try:
                entries.append(Entry(name, line, NamedCase.model_validate(_plain(record))))
            except ValidationError as error:
                mistakes += [f"{line}: {problem}" for problem in _problems(error)]
            except (TypeError, ValueError, RecursionError):
                mistakes.append(f"{line}: this case is too large, or holds what JSON cannot.")
    except BadRow as error:
        mistakes.append(str(error))
    if mistakes:
        lines = [f"{name}:{mistake}" for mistake in mistakes[:_MAX_MISTAKES]]
        if len(mistakes) > _MAX_MISTAKES:
            lines.append(f"There are {len(mistakes) - _MAX_MISTAKES} more mistakes.")
        raise StartError("\n".join(lines))
    if not entries:
        raise StartError(f"{name} has no cases.")
    return entries


def _plain(record: Any) -> Any:
    """The record as JSON has it. YAML's aliases can make a short case huge, or endless."""
    parts, size = [], 0
    for part in json.JSONEncoder(ensure_ascii=False, allow_nan=False).iterencode(record):
        if (size := size + len(part)) > _MAX_CASE_CHARS:
            raise ValueError
        parts.append(part)
    return json.loads(join_surrogates("".join(parts)))


def _problems(error: ValidationError) -> Iterator[str]:
    for mistake in translate(error, NamedCase):
        key, message = mistake.key, mistake.message
        if key[:1] == ("tool_result",):  # pydantic reports each member of its union.
            if key[1:] == ("str",):
                yield "tool_result: should be text, a list or a mapping."
        elif message.startswith("unknown key") and not re.fullmatch(r"[a-zA-Z_-]+", str(key[-1])):
            # It is probably the rest of a text that a comma or a colon has cut short.
            yield "it has an unknown key. Put text with a comma or a colon in quotes."
        else:
            yield f"{key_text(key)}: {message}" if key else f"this is not a case: {message}"


class _Constructor(SafeConstructor):
    """Leaves a date as the text that was written, since JSON has no dates."""


_Constructor.add_constructor(f"{_YAML_TAG}timestamp", SafeConstructor.construct_scalar)


def _yaml_records(text: str) -> Iterator[tuple[int, Any]]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        for root in list(yaml.compose_all(text)):
            if isinstance(root, ScalarNode) and not root.value:
                continue
            if not isinstance(root, SequenceNode):
                problem = "cases are a list. Start each one with '- name:', or write JSONL."
                raise BadRow(root.start_mark.line + 1, problem)
            for item in root.value:
                _keep_as_text(item)
            lines = (item.start_mark.line + 1 for item in root.value)
            yield from zip(lines, yaml.constructor.construct_document(root), strict=True)
    except BadRow:
        raise
    except MarkedYAMLError as error:
        # The parser's own wording can quote the text.
        mark = error.problem_mark or error.context_mark
        problem = (
            "a key is given twice. Keep one, or start a new case with '- '."
            if isinstance(error, DuplicateKeyError)
            else "broken YAML. Indent with spaces, and quote text that has ': ' or brackets."
        )
        raise BadRow(mark.line + 1 if mark else 1, problem) from None
    except Exception:  # A tag that does not fit its value, as in `!!bool x`, can raise anything.
        raise BadRow(1, "this is not YAML that can be read.") from None


def _keep_as_text(case: Node) -> None:
    """Where only text can stand, read a card's number or `007` as it was written."""
    texts: list[Node] = []
    for key, value in case.value if isinstance(case, MappingNode) else ():
        if key.value == "expect" and isinstance(value, MappingNode):
            for _, wanted in value.value:
                texts += wanted.value if isinstance(wanted, SequenceNode) else [wanted]
        elif isinstance(key, ScalarNode) and key.value in _TEXT_KEYS:
            texts.append(value)
    for node in texts:
        if isinstance(node, ScalarNode) and node.tag != f"{_YAML_TAG}null":
            node.tag = f"{_YAML_TAG}str"
