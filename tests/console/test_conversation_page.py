"""Users, conversations and lockouts on the page, in a real browser, against the real gateway."""

import pytest

from tests.support import chat
from tests.support.browser import LAPTOP, PHONE, console_page, expect
from tests.support.running import Running

CARD = "4539 1488 0343 6467"
ODD = '<img src="/x"> ../#?a=1&b=%2F "\'' + "W" * 80
APPS = ("shop", "desk", "strict", "trial")


@pytest.fixture(scope="module")
def gateway(browser, provider, tmp_path_factory):
    lockout = {"per": "user", "after": 1, "within": "10m", "for": "10m"}
    policy = {
        "upstreams": {"mock": {"url": provider.url}},
        "apps": {app: {"tokens": [f"token-of-the-{app}-app"]} for app in APPS},
        "rules": [
            {"name": "sent", "scorer": "pii", "action": "log", "direction": "request"},
            *({"name": app, "scorer": "pii", "action": "redact", "apps": [app]} for app in APPS),
        ],
        "lockouts": [
            lockout | {"rules": ["strict"]},
            lockout | {"rules": ["trial"], "mode": "shadow"},
        ],
    }
    with Running(tmp_path_factory.mktemp("conversations"), policy) as gateway:
        yield gateway


@pytest.fixture(params=[LAPTOP, PHONE], ids=["laptop", "phone"])
def page(browser, gateway, request):
    with console_page(browser, gateway.console, viewport=request.param) as page:
        yield page


@pytest.fixture
def send(gateway, provider):
    def send(said, reply, app="shop", **ids):
        provider.reply([chat.completion(reply)])
        headers = {f"x-scoregate-{name}": value for name, value in ids.items()}
        headers["x-scoregate-token"] = f"token-of-the-{app}-app"
        body = chat.request() | {"messages": [{"role": "user", "content": said}]}
        return gateway.event(gateway.post(body, headers=headers))

    return send


def visit(page, place):
    page.goto(f"{page.url.partition('#')[0]}#/{place}")


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_ranked_conversation_shows_where_its_value_came_in_and_went_out(page, send):
    name = f"{page.viewport_size['width']} {ODD}"
    ids = {"user": name, "conversation": name}
    send("Hello", "First.", **ids)
    send(f"My card is {CARD}.", "Second.", **ids)
    send("Which card?", f"Third: {CARD}.", **ids)
    send("Hello", "Another app's.", app="desk", **ids)
    visit(page, "overview?app=shop")
    links = page.locator(".ranking").get_by_role("link", name=name)
    expect(links).to_have_count(2)
    assert_fits(page)
    links.last.click()
    rows = page.locator("a.event .excerpt")
    expect(rows).to_have_text(["First.", "Second.", "Third: [REDACTED:credit_card]."])
    expect(page.locator(".value dt")).to_have_text(
        ["First seen", "Reached the provider", "Stopped"]
    )
    expect(page.locator(".value dd")).to_have_text(
        ["In the request of #2, from the user", "#2", "#3"]
    )
    expect(page.get_by_text("is inferred")).to_have_count(0)
    assert_fits(page)
    send("More", "Fourth.", **ids)
    expect(rows.last).to_have_text("Fourth.")

    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name="Live feed")).to_be_visible()
    expect(rows).to_have_count(4)
    assert_fits(page)
    page.locator(".events .who a").last.click()
    expect(rows.first).to_have_text("First.")
    expect(page.locator("main img")).to_have_count(0)


def test_an_exchange_leads_to_its_inferred_conversation_and_its_hidden_user(page, send):
    email = f"someone{page.viewport_size['width']}@example.com"
    event = send("Good morning", "Morning.", user=email)
    visit(page, f"feed?user={email}")
    expect(page.locator(".events .who a")).to_have_text([event["user"], event["conversation"]])
    page.locator("a.event").click()
    expect(page.locator(".facts")).to_contain_text(f"{event['conversation']} (inferred)")
    page.locator(".facts").get_by_role("link", name=event["conversation"]).click()
    expect(page.locator(".headline")).to_contain_text("This conversation is inferred.")
    visit(page, "conversation?app=shop&id=absent")
    expect(page.get_by_text("No stored exchange belongs")).to_be_visible()


@pytest.mark.parametrize(
    ("app", "badge", "words"),
    [
        ("strict", "locked out", "This request was locked out. Its user is locked out."),
        ("trial", "would lock out", "This request would have been locked out."),
    ],
)
def test_a_lockout_is_said_plainly(page, send, app, badge, words):
    user = f"prober{page.viewport_size['width']}"
    send("Which card?", f"It is {CARD}.", app=app, user=user)
    send("Hello", "Hello.", app=app, user=user)
    visit(page, f"feed?app={app}&user={user}")
    expect(page.locator(".outcome")).to_have_text([badge, "leakredacted"])
    page.locator("a.event").first.click()
    expect(page.locator(".headline")).to_contain_text(words)
    assert_fits(page)
