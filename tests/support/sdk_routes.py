"""The routes that the installed SDKs can call, read from their source and service models."""

import re
from importlib.util import find_spec
from pathlib import Path

import botocore.session

_METHODS = "get|post|put|patch|delete|head"
_PLACEHOLDER = re.compile(r"\{[^}]*\}")
# A paged call is a GET, unless its last argument says otherwise.
_STAINLESS = re.compile(
    rf'self\._({_METHODS})(?:_api_list)?\(\s*(?:path_template\(\s*)?f?"(/[^"?]*)'
    r'(?:(?:(?!\n    (?:async )?def ).)*?\n {12}method="(post)",)?',
    re.DOTALL,
)
_FERN = re.compile(r'httpx_client\.(?:request|stream)\(\s*f?"([^"]*)",\s*method="(\w+)"')
_SPEAKEASY = re.compile(r'method="([A-Z]+)",\s*path="([^"]*)"')
# google-genai's own modules name a path, and then a method in the next request.
_GENAI_PATH = re.compile(r"path = \(?\s*f?'([^']*)'")
_GENAI_CALL = re.compile(
    r"(?:request|request_streamed)\(\s*'(\w+)'|(download_file)\(|\n  (?:async )?def "
)
_GENAI_NAMES = {
    "batches": "batches/x",
    "caches": "cachedContents/x",
    "documents": "fileSearchStores/x/documents/x",
    "file_search_stores": "fileSearchStores/x",
    "models": "models/x",
    "operations": "models/x/operations/x",
    "tunings": "tuningJobs/x",
}
"""What `{name}` stands for at the start of a path, in each module."""
_OLLAMA = re.compile(r"""'([A-Z]+)',\s*f?'(/api/[^']*)'""")


def _sources(package, pattern):
    return sorted(Path(find_spec(package).submodule_search_locations[0]).glob(pattern))


def _found(package, pattern, regex):
    return {pair for file in _sources(package, pattern) for pair in regex.findall(file.read_text())}


def _stainless(package, prefix=""):
    calls = _found(package, "resources/**/*.py", _STAINLESS)
    return {(paged or method, prefix + path) for method, path, paged in calls}


def _openai():
    return _stainless("openai", "/v1")


def _anthropic():
    by_link = ("get", "/v1/messages/batches/x/results")  # The SDK follows `results_url`.
    return _stainless("anthropic") | {by_link}


def _genai():
    routes = _found("google.genai", "_gaos/*.py", _SPEAKEASY)
    for file in _sources("google.genai", "[a-z]*.py"):
        source = file.read_text()
        for path in _GENAI_PATH.finditer(source):
            call = _GENAI_CALL.search(source, path.end())
            if call and call.lastindex and not path[1].startswith("{path}"):
                routes.add((call[1] or "get", _genai_path(file.stem, path[1])))
    return routes


def _genai_path(module, path):
    path = path.partition("?")[0].replace("{{api_version}}", "{api_version}")
    path = path.replace("{models_url}", "models").replace("{model}", "models/x")
    path = re.sub(r"^\{(?:name|operationName)\}", _GENAI_NAMES.get(module, "x"), path)
    return f"/{path}" if path.startswith("upload/") else f"/v1beta/{path}"


def _cohere():
    return {(m, f"/{path}") for path, m in _found("cohere", "**/raw_*client.py", _FERN)}


def _ollama():
    return _found("ollama", "_client.py", _OLLAMA)


def _bedrock():
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    calls = (service.operation_model(name).http for name in service.operation_names)
    return {(call["method"], call["requestUri"]) for call in calls}


SDKS = {
    "openai": _openai,
    "anthropic": _anthropic,
    "google-genai": _genai,
    "cohere": _cohere,
    "ollama": _ollama,
    "bedrock-runtime": _bedrock,
}


def routes_of(sdk):
    """Each route as "METHOD path", with `x` for every id."""
    routes = (f"{method.upper()} {path}" for method, path in SDKS[sdk]())
    return {_PLACEHOLDER.sub("x", route.replace("{api_version}", "v1beta")) for route in routes}
