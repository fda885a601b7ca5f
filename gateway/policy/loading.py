"""From a policy's text to a `Policy`, or to every mistake in it with its line."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError

from gateway.core.text import join_surrogates
from gateway.policy.compiling import compile_policy
from gateway.policy.mistakes import Key, Mistake, Mistakes, PolicyError, key_text, translate
from gateway.policy.policy import Policy
from gateway.policy.schema import PolicyFile

BUILT_IN = "the built-in policy"

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SHORTEST_SECRET = 6
_MAX_DEPTH = 32
_MAX_VALUES = 1_000_000


def built_in_text() -> str:
    return files(__package__).joinpath("built_in.yaml").read_text(encoding="utf-8")


def preset_text(name: str) -> str:
    return files(__package__).joinpath("presets", f"{name}.yaml").read_text(encoding="utf-8")


def load(
    text: str,
    name: str = "policy",
    *,
    variables: Mapping[str, str] | None = None,
    folder: Path = Path(),
    enforce: bool = False,
    offline: bool = False,
    unsampled: bool = False,
) -> Policy:
    """Raises `PolicyError`. `enforce` overrides the file's mode, but not a rule's own.

    `offline` leaves out what only a running gateway uses, so that its variables need not be set.
    `unsampled` has every rule see every exchange, whatever its `sample`.
    """
    expander = _Expander(variables or {})
    try:
        content = expander.expand_all(_for_offline(_parse(text)) if offline else _parse(text))
        try:
            # A section whose entries are all commented out is an empty one.
            file = PolicyFile.model_validate({k: v for k, v in content.items() if v is not None})
        except ValidationError as error:
            raise Mistakes(translate(error, PolicyFile)) from None
        if enforce:
            file = file.model_copy(update={"mode": "enforce"})
        if unsampled:
            rules = [rule.model_copy(update={"sample": 1}) for rule in file.rules]
            file = file.model_copy(update={"rules": rules})
        digest = hashlib.sha256(f"{file.mode}\n{text}".encode()).hexdigest()[:16]
        return replace(compile_policy(file, name, digest, folder), text=text)
    except Mistakes as mistakes:
        found = [replace(m, message=expander.unexpand(m.message)) for m in mistakes.found]
        raise PolicyError(_report(found, text, name)) from None


def load_store_url(text: str, name: str, variables: Mapping[str, str]) -> str | None:
    """The policy's `store_url` alone, so that no other key's variables need be set."""
    try:
        if (written := _parse(text).get("store_url")) is None:
            return None
        content = _Expander(variables).expand_all({"store_url": written, "rules": []})
        try:
            url = PolicyFile.model_validate(content).store_url
        except ValidationError as error:
            raise Mistakes(translate(error, PolicyFile)) from None
    except Mistakes as mistakes:
        raise PolicyError(_report(mistakes.found, text, name)) from None
    return url.get_secret_value() if url else None


def unset_token_variables(text: str, variables: Mapping[str, str]) -> list[str]:
    """The variables that the policy's `apps` need and that have no value."""
    try:
        written = _strings_in(_parse(text).get("apps"), depth=3)
    except Mistakes:  # `load` will report it.
        return []
    found = (match.groups() for value in written for match in _VARIABLE.finditer(value))
    needed = (name for escaped, name, default in found if not escaped and default is None)
    return [name for name in dict.fromkeys(needed) if not variables.get(name)]


def _strings_in(node: Any, depth: int) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif depth and isinstance(node, dict | list):
        for value in node.values() if isinstance(node, dict) else node:
            yield from _strings_in(value, depth - 1)


def _parse(text: str) -> dict[Any, Any]:
    try:
        content = YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        raise Mistakes([_syntax_mistake(error, text)]) from None
    except Exception:  # A tag that does not fit its value, as in `!!bool x`, can raise anything.
        raise Mistakes([Mistake((), "this is not YAML that can be read.", 1)]) from None
    if not isinstance(content, dict):
        message = "a policy is a mapping with a 'rules' key. `scoregate init` writes one."
        raise Mistakes([Mistake((), message, 1)])
    return content


def _for_offline(content: dict[Any, Any]) -> dict[Any, Any]:
    if isinstance(apps := content.get("apps"), dict):
        content["apps"] = {name: {"tokens": [f"unused {n}"]} for n, name in enumerate(apps)}
    return {
        key: value
        for key, value in content.items()
        if key not in ("alerts", "otlp", "redis_url", "store_url")
    }


def _syntax_mistake(error: MarkedYAMLError, text: str) -> Mistake:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    problem = str(error.problem)
    if isinstance(error, DuplicateKeyError):
        # The parser's own wording goes on to quote both values.
        return Mistake((), f"{problem.split(' with value')[0]}. Keep one of them.", line)
    if "\\t" in problem:
        hint = "Indent with spaces, not tabs."
    elif "escape" in problem:
        hint = "Put a pattern in single quotes, where a backslash is plain."
    elif re.search(r"""[^"']\$\{""", "".join(text.split("\n")[line - 1 : line])):
        hint = 'Put a variable in quotes: "${NAME}".'
    else:
        hint = "Check the indentation, brackets and quotes here and on the line above."
    return Mistake((), f"broken YAML: {problem}. {hint}", line)


class _Expander:
    """Fills in `${NAME}` and `${NAME:-default}`, after parsing, so a value cannot add keys."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._mistakes: list[Mistake] = []
        self._seen = 0
        self._used: dict[str, str] = {}

    def unexpand(self, message: str) -> str:
        """Put each variable's name back for its value, which a library's error could quote."""
        for value in sorted(self._used, key=len, reverse=True):
            message = message.replace(value, f"${{{self._used[value]}}}")
        return message

    def expand_all(self, content: dict[Any, Any]) -> dict[Any, Any]:
        expanded: dict[Any, Any] = self._expand(content, ())
        if self._mistakes:
            raise Mistakes(self._mistakes)
        return expanded

    def _expand(self, node: Any, key: Key) -> Any:
        self._seen += 1
        if len(key) > _MAX_DEPTH or self._seen > _MAX_VALUES:
            raise Mistakes([Mistake(key[:1], "is nested too deeply. Does an alias hold itself?")])
        if isinstance(node, dict):
            return {name: self._expand(value, (*key, name)) for name, value in node.items()}
        if isinstance(node, list):
            return [self._expand(value, (*key, place)) for place, value in enumerate(node)]
        if isinstance(node, str):
            # JSON is YAML too, but this parser leaves its escaped surrogate pairs apart.
            node = join_surrogates(node)
            if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", node):
                self._mistakes.append(Mistake(key, 'a variable needs braces: "${NAME}".'))
            return _VARIABLE.sub(lambda found: self._value(found, key), node)
        return node

    def _value(self, found: re.Match[str], key: Key) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        value = self._variables.get(name) or default
        if value and value != default and len(value) >= _SHORTEST_SECRET:
            self._used[value] = name
        if value is None:
            message = f"the variable {name} is not set. Export it, or write ${{{name}:-default}}."
            self._mistakes.append(Mistake(key, message))
        return value or ""


def _report(mistakes: list[Mistake], text: str, name: str) -> str:
    root = None if all(m.line for m in mistakes) else YAML(typ="safe", pure=True).compose(text)
    lines = []
    for mistake in mistakes:
        line, key = (mistake.line, mistake.key) if mistake.line else _locate(root, mistake)
        lines.append((line, f"{key_text(key)}: {mistake.message}" if key else mistake.message))
    return "\n".join(f"{name}:{line}: {message}" for line, message in sorted(set(lines)))


def _locate(node: Node | None, mistake: Mistake) -> tuple[int, Key]:
    """The line of a key, or of the nearest thing above it that is in the file."""
    line = 1
    for depth, part in enumerate(mistake.key):
        entries: dict[str, tuple[Node, Node]] = {}
        if isinstance(node, MappingNode):
            entries = {str(key.value): (key, value) for key, value in node.value}
        elif isinstance(node, SequenceNode):
            entries = {str(place): (item, item) for place, item in enumerate(node.value)}
        if str(part) not in entries:
            # pydantic names the members of a union, which mean nothing to the reader.
            return line, mistake.key[: depth + isinstance(node, MappingNode)]
        start, node = entries[str(part)]
        line = start.start_mark.line + 1
    return line, mistake.key
