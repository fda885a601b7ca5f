"""The default install has none of the heavy packages, and says how to get each."""

import json
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support.running import ROOT

HEAVY = [
    "torch",
    "transformers",
    "onnxruntime",
    "numpy",
    "sklearn",
    "av",
    "PIL",
    "azure",
    "tokenizers",
    "matplotlib",
    "opentelemetry",
]
WITHOUT_EXTRAS = f"""
import sys
sys.modules.update(dict.fromkeys({HEAVY!r}))
from gateway.cli import main
sys.exit(main(sys.argv[1:]))
"""


def without_extras(*arguments, cwd=None):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *arguments]
    return subprocess.run(command, cwd=cwd, input="Hello", capture_output=True, text=True)


def test_no_dependency_brings_a_heavy_package():
    packages = {p["name"]: p for p in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    needed, unseen = set(), ["scoregate"]
    while unseen:
        if (name := unseen.pop()) not in needed:
            needed.add(name)
            unseen += [other["name"] for other in packages[name].get("dependencies", ())]
    assert "aiohttp" in needed
    assert not needed & {*HEAVY, "scikit-learn", "pillow", "azure-identity", "huggingface-hub"}


def test_help_imports_no_heavy_package():
    command = [sys.executable, "-X", "importtime", "-m", "gateway", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "gateway.cli" in imported
    assert not imported & {*HEAVY, "mitmproxy", "aiohttp", "pydantic"}


@pytest.mark.parametrize(
    ("command", "status"), [("check", 0), ("scan -", 2), ("run --port 0 --console-port 0", 2)]
)
@pytest.mark.parametrize(
    ("entry", "extra"),
    [
        ({"type": "violence"}, "embeddings"),
        ({"type": "ner", "runtime": "onnx"}, "embeddings"),
        ({"type": "prompt_leak_semantic", "raw": True}, "transformers"),
    ],
)
def test_a_missing_extra_gives_the_install_command(tmp_path, command, status, entry, extra):
    policy = {"scorers": {"v": entry}, "rules": [{"scorer": "v", "action": "log"}]}
    (tmp_path / "scoregate.yaml").write_text(json.dumps(policy))
    result = without_extras(*command.split(), cwd=tmp_path)
    assert result.returncode == status
    assert f"pip install -e '{ROOT}[{extra}]'" in result.stdout + result.stderr


@pytest.mark.parametrize(("command", "status"), [("check", 0), ("run --port 0", 2)])
def test_otlp_without_its_extra_gives_the_install_command(tmp_path, command, status):
    policy = {"otlp": {"endpoint": "http://127.0.0.1:4318"}, "rules": []}
    (tmp_path / "scoregate.yaml").write_text(json.dumps(policy))
    result = without_extras(*command.split(), cwd=tmp_path)
    assert result.returncode == status
    assert re.search(r"pip install .*\[otlp\]", result.stdout + result.stderr)
