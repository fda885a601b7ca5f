"""What the page says of the gateway's present state: its mode, addresses and banners."""

import socket

from tests.support import chat
from tests.support.browser import console_page, expect
from tests.support.running import Running, until
from tests.support.webhook import Receiver

KEYS = {"name": "keys", "scorer": "secrets", "action": "block"}
CARDS = {"name": "cards", "scorer": "pii", "action": "redact"}
SHADOW, ENFORCE = {"mode": "shadow"}, {"mode": "enforce"}


def test_the_header_states_what_is_in_force(browser, tmp_path):
    with (
        Running(tmp_path, SHADOW | {"rules": [KEYS | ENFORCE, CARDS]}) as gateway,
        console_page(browser, gateway.console) as page,
    ):
        assert "shadow, but enforced: keys" in gateway.output
        mode = page.locator("header .badge[title^=Enforced], header .badge[title^='In shadow']")
        expect(mode).to_have_text("Partly enforcing")
        expect(mode).to_have_attribute(
            "title", "Enforced: keys. In shadow mode, so only recorded: cards."
        )
        for policy, said in (
            (SHADOW | {"rules": [KEYS | ENFORCE]}, "Enforcing"),
            (ENFORCE | {"rules": [KEYS | SHADOW]}, "Shadow mode"),
            (ENFORCE | {"rules": [KEYS | SHADOW, CARDS]}, "Partly enforcing"),
            (ENFORCE | {"rules": [KEYS | {"action": "log"}]}, "Logging only"),
        ):
            gateway.rewrite(policy)
            expect(page.locator("header").get_by_text(said, exact=True)).to_be_visible()


def test_a_console_by_itself_states_what_the_proxy_enforces(tmp_path):
    policy = SHADOW | {"rules": [KEYS]}
    (folder := tmp_path / "proxy").mkdir()
    flags = ("--roles", "proxy", "--enforce", "--data-dir", tmp_path / "data")
    with Running(tmp_path, policy, "--roles", "console") as console:

        def in_force():
            return console.api("/api/status").json()["in_force"]

        assert in_force() == {"enforced": [], "shadow": ["keys"]}
        with Running(folder, policy, *flags):
            until(lambda: in_force() == {"enforced": ["keys"], "shadow": []}, "the proxy's mode")


def test_connect_follows_a_renamed_upstream_and_new_apps(browser, provider, tmp_path):
    token, upstream = "token-of-the-shop-app", {"url": provider.url}
    with (
        Running(tmp_path, {"upstreams": {"old": upstream}, "rules": []}) as gateway,
        console_page(browser, gateway.console, permissions=["clipboard-read"]) as page,
    ):
        page.locator("nav").get_by_role("link", name="Connect").click()
        view = page.locator("main")
        expect(view).to_contain_text(f"export HTTPS_PROXY={gateway.url} ")
        expect(view).to_contain_text(f"export SSL_CERT_FILE={gateway.bundle}")
        expect(view).to_contain_text(f"{gateway.url}/old/")

        apps = {"shop": {"tokens": [token]}}
        gateway.rewrite({"upstreams": {"new": upstream}, "apps": apps, "rules": []})
        expect(view).to_contain_text(f"{gateway.url}/new/")
        expect(view).not_to_contain_text("/old/")
        expect(view).to_contain_text("The policy's apps: shop.")
        expect(view).to_contain_text(f"http://app:$SCOREGATE_TOKEN@127.0.0.1:{gateway.port}")
        assert token not in page.content() + gateway.api("/api/status").text
        view.get_by_role("button", name="Copy").first.click()
        assert f"{gateway.url}/new/" in page.evaluate("getSelection().toString()")
        provider.reply([chat.completion("Hello.")])
        assert gateway.post(chat.request(), "/new/v1/chat/completions").status_code == 200


def test_a_policy_written_after_a_bare_run_is_announced(browser, tmp_path):
    with (
        Running(tmp_path, {}, "--config", "") as gateway,
        console_page(browser, gateway.console) as page,
    ):
        assert "the built-in policy" in gateway.output
        (file := tmp_path / "scoregate.yaml").write_text("rules: []")
        banner = page.locator(".banner", has_text="A restart will load it")
        expect(banner).to_contain_text(str(file))
        assert gateway.output.count("a restart will load it") == 1
        assert gateway.api("/api/status").json()["policy"]["name"] == "the built-in policy"
        file.unlink()
        expect(banner).to_have_count(0)


def test_a_failed_alerts_banner_goes_with_the_alert(browser, provider, tmp_path):
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": [CARDS]}
    with Receiver(410) as gone, Receiver() as sound:
        failing, working = ({"rules": ["cards"]} | each.entry for each in (gone, sound))
        with (
            Running(tmp_path, policy | {"alerts": [working, failing]}) as gateway,
            console_page(browser, gateway.console) as page,
        ):
            provider.reply([chat.completion("4539 1488 0343 6467")])
            gateway.post(chat.request())
            banner = page.locator(".banner", has_text="An alert could not be delivered")
            expect(banner).to_contain_text("alerts[1].webhook answered HTTP 410")
            gateway.rewrite(policy | {"alerts": [failing]})
            expect(banner).to_contain_text("alerts[0].webhook answered HTTP 410")
            gateway.rewrite(policy | {"alerts": [working]})
            expect(banner).to_have_count(0)


def test_a_tunnel_to_an_ip_address_shows_the_host(browser, provider, tmp_path):
    upstreams = {"mock": {"url": provider.url}}
    # Without this rule's scorer, nothing would mask a loopback address.
    scorers = {"ip": {"type": "regex", "patterns": {"ip_address": r"\d+\.\d+\.\d+\.\d+"}}}
    rules = [{"scorer": "ip", "action": "redact"}]
    with (
        Running(tmp_path, {"upstreams": upstreams, "scorers": scorers, "rules": rules}) as gateway,
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as client,
    ):
        target = f"127.0.0.1:{other.getsockname()[1]}"
        client.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        assert b" 200 " in client.recv(4096)
        client.sendall(b"hello\r\n")
        provider.reply([chat.completion("Hello.")])
        gateway.event(gateway.post(chat.request()))
        with console_page(browser, gateway.console) as page:
            hosts = page.locator(".card", has_text="Hosts tunnelled unread")
            expect(hosts).to_contain_text("127.0.0.1")
            expect(hosts).not_to_contain_text("REDACTED")
