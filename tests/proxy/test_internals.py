"""Which modules may lean on other packages' internals.

import-linter sees an outside package only as a whole, so these rules are tests.
"""

import ast
import subprocess
import sys

from tests.support.running import ROOT

# The parts of mitmproxy.proxy that addons are handed by documented hooks and options.
PUBLIC = ("context", "layer", "mode_specs", "server_hooks")


def imports():
    """Each source file with the full dotted name of each thing that it imports."""
    for path in (*ROOT.glob("gateway/**/*.py"), *ROOT.glob("addons/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield str(path.relative_to(ROOT)), (prefix + alias.name).split(".")


def test_three_modules_hold_all_use_of_mitmproxys_internals():
    users = {
        path
        for path, name in imports()
        if name[:2] == ["mitmproxy", "proxy"] and (len(name) == 2 or name[2] not in PUBLIC)
    }
    assert users == {
        f"gateway/proxy/{name}.py" for name in ("stream", "connections", "websocket/layer")
    }


def test_nothing_imports_h11_or_a_private_part_of_the_standard_library():
    found = [
        (path, name)
        for path, name in imports()
        if name[0] == "h11"
        or (
            name[0] in sys.stdlib_module_names
            and any(part.startswith("_") and not part.endswith("__") for part in name)
        )
    ]
    assert found == []


UNPATCHED = """
import asyncio, sys
import mitmproxy.master, mitmproxy.proxy.layers

def snapshot():
    modules = [m for n, m in sys.modules.items() if n.startswith(("mitmproxy", "h2", "asyncio"))]
    classes = {c for m in modules for c in vars(m).values() if isinstance(c, type)}
    return {(c, n): f for c in classes for n, f in vars(c).items() if callable(f)}

before = snapshot()

from gateway.cli.serving import serving
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import Settings

async def main():
    variables = {"SCOREGATE_PORT": "0", "SCOREGATE_CONSOLE_PORT": "0", "SCOREGATE_DATA_DIR": "data"}
    async with serving(Gateway(Settings.from_variables(variables))):
        known = {c for c, _ in before}
        return [k for k, f in snapshot().items() if k[0] in known and before.get(k) is not f]

changed = asyncio.run(main())
assert not changed, changed
"""


def test_starting_the_proxy_replaces_no_method_of_mitmproxy_or_asyncio(tmp_path):
    command = [sys.executable, "-c", UNPATCHED]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
