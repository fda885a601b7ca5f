"""Which skips fail a CI run, tried in a small clone that has the suite's own settings."""

import shutil
import subprocess
import sys

import pytest

from tests.support.running import ROOT, environment

NEEDS_DATA = "from tests.support.shared import rows\ndef test_it(): rows('traffic')"
SKIPS = "import pytest\ndef test_it(): pytest.skip('needs curl')"
SKIPS_THE_FILE = "import pytest\npytest.importorskip('no_such_extra')"


@pytest.mark.parametrize(
    ("source", "has_shared", "passes"),
    [
        (NEEDS_DATA, False, True),
        (NEEDS_DATA, True, False),
        (SKIPS, False, False),
        (SKIPS_THE_FILE, False, False),
    ],
    ids=["no shared folder", "a file missing from shared", "another skip", "a skipped file"],
)
def test_ci_allows_a_skip_only_for_want_of_the_shared_folder(tmp_path, source, has_shared, passes):
    clone = tmp_path / "clone"
    (clone / "tests" / "support").mkdir(parents=True)
    for name in ("tests/conftest.py", "tests/support/shared.py"):
        shutil.copy(ROOT / name, clone / name)
    (clone / "tests" / "test_it.py").write_text(source)
    if has_shared:
        (tmp_path / "shared").mkdir()
    variables = environment(CI="true", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    command = [sys.executable, "-m", "pytest", "-ra"]
    done = subprocess.run(command, cwd=clone, env=variables, capture_output=True, text=True)

    assert (done.returncode == 0) == passes, done.stdout
    said = "needs ../shared/data/traffic.jsonl" if passes else "A test must not skip in CI"
    assert said in done.stdout
