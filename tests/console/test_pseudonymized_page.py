"""Pseudonymized exchanges on the page, in a real browser, against the real gateway."""

import json
import re

import pytest

from tests.console.test_conversation_page import CARD, assert_fits, visit
from tests.support import chat
from tests.support.browser import LAPTOP, PHONE, console_page, expect
from tests.support.provider import Provider
from tests.support.running import Running

EMAILS = "jane.doe@fastmail.com", "omar.haddad@fastmail.com"
ON_EMAILS = {"scorer": "pii", "categories": ["email"], "direction": "request"}
RULES = [
    ON_EMAILS | {"name": "hide", "action": "pseudonymize", "apps": ["shop", "mixed"]},
    ON_EMAILS | {"name": "trial", "action": "pseudonymize", "apps": ["trial"], "mode": "shadow"},
    ON_EMAILS | {"name": "mask", "action": "redact", "apps": ["agent"]},
    ON_EMAILS | {"name": "cards", "action": "log", "categories": ["credit_card"]},
]


def write_to_the_first_address(seen):
    address = json.loads(seen.body)["messages"][0]["content"].split()[1]
    call = chat.call(json.dumps({"to": address}), "send_receipt")
    return [chat.completion({"content": "The receipt is on its way."} | call)]


@pytest.fixture(scope="module")
def gateway(browser, tmp_path_factory):
    """A gateway that has recorded one exchange of each app, and two of `shop`."""
    apps = {app: {"tokens": [f"token-of-{app}"]} for app in ("shop", "mixed", "trial", "agent")}
    with Provider() as provider:
        provider.reply(write_to_the_first_address)
        policy = {"upstreams": {"mock": {"url": provider.url}}, "apps": apps, "rules": RULES}
        with Running(tmp_path_factory.mktemp("pseudonymized"), policy) as gateway:

            def send(app, said, *later):
                body = chat.request(f"Tell {EMAILS[0]} and {said}")
                body["messages"] += later
                headers = {"x-scoregate-token": f"token-of-{app}"}
                return gateway.event(gateway.post(body, headers=headers))["id"]

            later = {"role": "assistant", "content": "Sent."}, {"role": "user", "content": "Again"}
            gateway.ids = {
                "first": send("shop", EMAILS[1]),
                "resent": send("shop", EMAILS[1], *later),
                "mixed": send("mixed", f"charge {CARD}"),
                "trial": send("trial", EMAILS[1]),
                "agent": send("agent", "nobody else"),
            }
            yield gateway


@pytest.fixture(scope="module", params=[LAPTOP, PHONE], ids=["laptop", "phone"])
def page(browser, gateway, request):
    with console_page(browser, gateway.console, viewport=request.param) as page:
        yield page


KEPT = "The provider never saw 2 values in this request. It got stand-ins instead."
RESTORED = "1 value restored in the reply."
HEADLINES = {
    "first": ("good", f"No flagged value got out. {KEPT} {RESTORED}"),
    "resent": ("good", f"{KEPT} {RESTORED}"),
    "mixed": (
        "leak",
        "1 of 2 flagged values got out. Reached the provider: credit_card. "
        f"The provider got stand-ins for 1 value. {RESTORED}",
    ),
    "trial": (
        "leak",
        "2 flagged values got out. Reached the provider: email. "
        "The rule that would pseudonymize was not enforced.",
    ),
    "agent": (
        "warning",
        "1 redaction marker came back in a tool call. The app may use a marker as if it were the "
        "real value. With action: pseudonymize on requests, the app gets the real value back. "
        "No flagged value got out. It was redacted.",
    ),
}


@pytest.mark.parametrize("name", HEADLINES)
def test_an_exchange_says_what_the_provider_saw(page, gateway, name):
    tone, words = HEADLINES[name]
    visit(page, f"event/{gateway.ids[name]}")
    expect(page.locator(".headline")).to_have_text(words)
    expect(page.locator(".headline")).to_have_attribute("data-kind", tone)
    replaced = {"first": 2, "mixed": 1}.get(name, 0)
    expect(page.get_by_text("replaced by a stand-in")).to_have_count(replaced)
    assert not any(email in page.content() for email in EMAILS)
    assert_fits(page)


def test_the_feed_counts_values_and_says_would_in_shadow_mode(page):
    visit(page, "feed")
    expect(page.locator(".outcome")).to_have_text(
        [
            "leakmarker returnedredacted",
            "got outwould pseudonymize",
            "got out1 pseudonymized1 restored",
            "2 pseudonymized1 restored",
            "2 pseudonymized1 restored",
        ]
    )
    assert_fits(page)
    page.get_by_role("button", name="Pseudonymized").click()
    expect(page.locator("a.event .app")).to_have_text(["mixed", "shop", "shop"])


def test_the_overview_leads_to_the_exchanges_behind_each_count(page):
    for words, apps in (
        ("Pseudonymized: 3", ["mixed", "shop", "shop"]),
        ("1 would be", ["trial"]),
        ("1 exchange", ["agent"]),
    ):
        visit(page, "overview")
        expect(page.locator(".headline")).to_contain_text(
            ["In 3 exchanges, the provider got stand-ins", "With action: pseudonymize"]
        )
        assert_fits(page)
        page.get_by_role("link", name=words, exact=True).click()
        expect(page.locator("a.event .app")).to_have_text(apps)


def test_shadow_mode_is_never_shown_as_keeping_values_from_the_provider(page):
    visit(page, "overview?app=trial")
    expect(page.locator(".headline")).to_have_text(re.compile("1 got out, all from trial"))
    expect(page.get_by_role("link", name="Pseudonymized: 0")).to_be_visible()
    expect(page.get_by_text("stand-in")).to_have_count(0)
    visit(page, "rules?rule=trial")
    expect(page.locator(".answer")).to_contain_text("1 of 1 exchange (100%) would be pseudonymized")
