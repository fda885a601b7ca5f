"""Settings for every test: seeded Hypothesis, parallel runs, and which skips CI allows."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import shared

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

MAX_WORKERS = 8
SLOW_FOLDERS = {"benchmarks", "cli", "compatibility", "deploy", "faults", "proxy"}
SLOWEST_FILE = "test_violence.py"

if "PYTEST_XDIST_WORKER" in os.environ:
    # The spare threads of NumPy and torch would spin on cores that the other workers need.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Two for each core, since many tests wait on other processes more than they compute."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(2 * cores, MAX_WORKERS)


def pytest_collection_modifyitems(config, items):
    """In a parallel run the slow files go first, so that no worker is left with one at the end."""
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: _place_in_queue(item.path))


def _place_in_queue(path):
    return path.name != SLOWEST_FILE, path.parent.name not in SLOW_FOLDERS


def _fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        reason = report.longrepr[2]
        if shared.FOLDER.exists() or not reason.endswith(shared.ABSENT):
            report.outcome = "failed"
            report.longrepr = f"A test must not skip in CI: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """A whole file skips while it is collected, as with `importorskip` at its top."""
    return _fail_a_skip_in_ci((yield))
