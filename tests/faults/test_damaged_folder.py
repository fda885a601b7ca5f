"""Files in the data folder are damaged: traffic goes on, and the gateway says what happened."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from gateway.bus.damage import copies
from gateway.proxy import authority
from gateway.runtime.gateway import hash_key
from gateway.runtime.settings import StartError
from tests.support import load
from tests.support.browser import chromium, console_page, expect
from tests.support.damage import KINDS, PAGE, emptied, garbage, overwrite, truncated
from tests.support.running import Running, scoregate, until

FILES = ["bus.sqlite3", "events.sqlite3", "state.sqlite3"]


def send(gateway, count):
    with load.Load(gateway.url, keep_alive=False) as traffic:
        traffic.more(count)
    assert traffic.failures == []
    return traffic.ids


def check_stored(console, ids):
    console.event(ids[-1])
    until(lambda: set(ids) <= {event["id"] for event in load.stored(console)}, "every event")


def check_reported(gateway, data, files):
    until(lambda: gateway.metric("scoregate_damaged_files") == len(files), "the metric")
    assert sorted(name.split("-")[-1] for name in copies(data)) == files
    assert gateway.output.count("damaged file set aside") == len(files)


def test_damage_found_at_the_start(tmp_path):
    data = tmp_path / "data"
    with load.providers() as upstreams:
        with Running(tmp_path, load.policy(upstreams)) as gateway:
            old = send(gateway, 20)
        with closing(sqlite3.connect(data / "events.sqlite3")) as db:
            query = "SELECT rootpage FROM sqlite_master WHERE name = 'events_by_time'"
            [(page,)] = db.execute(query)
        harmed = {
            "events.sqlite3": overwrite(data / "events.sqlite3", (page - 1) * PAGE, PAGE),
            "bus.sqlite3": truncated(data / "bus.sqlite3"),
            "state.sqlite3": garbage(data / "state.sqlite3"),
        }
        for command in (["replay"], ["dead", "list"]):
            result = scoregate(*command, "--data-dir", data, "--config", tmp_path / "policy.yaml")
            assert result.returncode and "malformed" in result.stderr, result.stderr
            assert "Traceback" not in result.stderr and not copies(data)

        with Running(tmp_path, load.policy(upstreams)) as gateway:
            check_stored(gateway, old + send(gateway, 20))
            check_reported(gateway, data, FILES)
            names = copies(data)
            assert {name.split("-")[-1]: (data / name).read_bytes() for name in names} == harmed
            with chromium() as browser, console_page(browser, gateway.console) as page:
                expect(page.locator(".banner", has_text="damaged")).to_contain_text(names[0])
            for name in names:
                (data / name).rename(tmp_path / name)
            until(lambda: not gateway.metric("scoregate_damaged_files"), "the metric to clear")


def test_damage_while_several_processes_share_the_files(tmp_path):
    with (
        load.providers() as upstreams,
        Running(tmp_path, load.policy(upstreams), "--workers", "2") as gateway,
    ):
        check_stored(gateway, send(gateway, 10))
        with load.Load(gateway.url, keep_alive=False) as traffic:
            traffic.more(10)
            for name in FILES:
                emptied(gateway.data / name)
            before = len(traffic.ids)
            traffic.more(40)
        assert traffic.failures == []
        check_stored(gateway, traffic.ids[before:])
        check_reported(gateway, gateway.data, FILES)


@pytest.fixture(scope="module")
def authorities(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("ca") for _ in range(2)]
    for folder in folders:
        authority.prepare(folder)
    return folders


@pytest.fixture
def ca(authorities, tmp_path):
    return shutil.copytree(authorities[0], tmp_path / "ca")


@pytest.mark.parametrize("harm", [emptied, truncated, garbage, lambda path: path.unlink()])
def test_a_damaged_ca_is_refused_with_the_remedy(ca, harm):
    harm(ca / "mitmproxy-ca.pem")
    with pytest.raises(StartError, match=f"mitmproxy-ca.pem .* Restore {ca} from a backup"):
        authority.prepare(ca)


def test_a_folder_with_no_files_gets_a_new_ca_and_a_warning(tmp_path):
    with capture_logs() as logs:
        authority.prepare(tmp_path / "new")
        assert logs == []
        (tmp_path / "emptied").mkdir()
        authority.prepare(tmp_path / "emptied")
    assert ["a new CA is made" in line["event"] for line in logs] == [True]


def test_a_key_with_another_certificate_stops_the_command_with_no_traceback(ca, authorities):
    key = (ca / "mitmproxy-ca.pem").read_text().partition("-----BEGIN CERT")[0]
    other = (authorities[1] / "mitmproxy-ca-cert.pem").read_text()
    (ca / "mitmproxy-ca.pem").write_text(key + other)
    result = scoregate("run", "--port=0", "--console-port=0", "--data-dir", ca.parent, cwd=ca)
    assert result.returncode and "does not match its certificate. Restore" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("name", ["mitmproxy-ca-cert.pem", "mitmproxy-dhparam.pem"])
@pytest.mark.parametrize("harm", [emptied, truncated, garbage])
def test_the_remedy_for_a_derived_file_keeps_the_ca(ca, name, harm):
    whole = (ca / name).read_bytes()
    harm(ca / name)
    with pytest.raises(StartError, match=f"{name} is damaged.*delete it"):
        authority.prepare(ca)
    (ca / name).unlink()
    authority.prepare(ca)
    assert (ca / name).read_bytes() == whole


def test_the_certificate_of_another_ca_is_refused(ca, authorities):
    shutil.copy(authorities[1] / "mitmproxy-ca-cert.pem", ca)
    with pytest.raises(StartError, match="is not the certificate of"):
        authority.prepare(ca)


@pytest.mark.parametrize("harm", KINDS)
def test_a_damaged_hash_key_is_refused_with_the_remedy(tmp_path, harm):
    hash_key(tmp_path)
    harm(tmp_path / "hash.key")
    with pytest.raises(ValueError, match=r"hash\.key is (empty|damaged): restore it"):
        hash_key(tmp_path)
