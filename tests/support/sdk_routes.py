"""The routes that the installed SDKs can call, read from their source and service models."""

import re
from importlib.util import find_spec
from pathlib import Path

import botocore.session

_METHODS = "get|post|put|patch|delete|head"
_PLACEHOLDER = re.compile(r"\{[^}]*\}")
_STAINLESS = re.compile(
    rf'self\._({_METHODS})(?:_api_list)?\(\s*(?:path_template\(\s*)?f?"(/[^"?]*)'
)
_FERN = re.compile(r'httpx_client\.(?:request|stream)\(\s*f?"([^"]*)",\s*method="(\w+)"')
_OLLAMA = re.compile(r"""'([A-Z]+)',\s*f?'(/api/[^']*)'""")


def _sources(package, pattern):
    folder = Path(find_spec(package).submodule_search_locations[0])
    return [file for file in sorted(folder.glob(pattern)) if "tests" not in file.parts[-4:]]


def _found(package, pattern, regex):
    return {pair for file in _sources(package, pattern) for pair in regex.findall(file.read_text())}


def _openai():
    return {(m, f"/v1{path}") for m, path in _found("openai", "resources/**/*.py", _STAINLESS)}


def _anthropic():
    return _found("anthropic", "resources/**/*.py", _STAINLESS)


def _cohere():
    return {(m, f"/{path}") for path, m in _found("cohere", "**/raw_client.py", _FERN)}


def _ollama():
    return _found("ollama", "_client.py", _OLLAMA)


def _bedrock():
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    calls = (service.operation_model(name).http for name in service.operation_names)
    return {(call["method"], call["requestUri"]) for call in calls}
