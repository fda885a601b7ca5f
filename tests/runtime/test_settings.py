import subprocess
import sys

import pytest

from gateway.runtime.listening import listening
from gateway.runtime.settings import Settings, StartError
from tests.support.running import scoregate


@pytest.mark.parametrize(
    ("name", "text"),
    [("workers", text) for text in ("0", "-1", "1.5", "many", "9999")]
    + [(name, text) for name in ("grace", "drain_delay") for text in ("-1", "nan", "inf", "1m")],
)
def test_a_bad_number_names_its_flag(name, text):
    with pytest.raises(StartError, match=f"--{name.replace('_', '-')} should be a number"):
        Settings.from_variables({}, {name: text})


def test_scale_and_shutdown_have_variables():
    variables = {"SCOREGATE_WORKERS": "3", "SCOREGATE_GRACE": "0", "SCOREGATE_DRAIN_DELAY": "2.5s"}
    settings = Settings.from_variables(variables)
    assert (settings.workers, settings.grace, settings.drain_delay) == (3, 0, 2.5)


def test_workers_need_the_proxy_role(tmp_path):
    result = scoregate("run", "--roles", "worker", "--workers", 2, cwd=tmp_path)
    assert result.returncode == 2 and "--roles has no proxy" in result.stderr


def test_a_names_addresses_share_one_port():
    with listening("localhost", 0) as sockets:
        assert len({listener.getsockname()[1] for listener in sockets}) == 1


@pytest.mark.parametrize(
    ("module", "unused"),
    [("run", {"mitmproxy", "redis"}), ("proxy_process", {"aiohttp", "redis"})],
)
def test_a_start_imports_only_what_it_uses(module, unused):
    code = f"import sys, gateway.cli.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not unused & set(loaded)
