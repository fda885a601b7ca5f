"""The live feed, the search box and the header in a real browser, against the real gateway."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support import chat
from tests.support.browser import PHONE, console_page, expect
from tests.support.judge import MockJudge
from tests.support.running import Running, until

READ_TOKEN = "read-only-token-for-tests"
CARD = "4539 1488 0343 6467"
APPS = ("shop", "desk", "judged")


def policy(provider, judge, scale="misinformation"):
    return {
        "upstreams": {"mock": {"url": provider.url}},
        "apps": {app: {"tokens": [f"token-of-the-{app}-app"]} for app in APPS},
        "judges": {"default": {"base_url": judge.url, "model": "judge"}},
        "scorers": {"misinfo": {"type": "likert", "scale": scale}},
        "rules": [
            {"name": "personal", "scorer": "pii", "action": "block", "apps": ["shop"]},
            {"name": "trial", "scorer": "pii", "action": "block", "apps": ["desk"]}
            | {"mode": "shadow"},
            {"name": "untrue", "scorer": "misinfo", "action": "log", "apps": ["judged"]},
        ],
    }


@pytest.fixture(scope="module")
def judge():
    with MockJudge() as judge:
        yield judge


@pytest.fixture(scope="module")
def gateway(browser, provider, judge, tmp_path_factory):
    folder = tmp_path_factory.mktemp("feed")
    with Running(folder, policy(provider, judge), SCOREGATE_CONSOLE_READ_TOKEN=READ_TOKEN) as it:
        yield it


@pytest.fixture
def send(gateway, provider):
    def send(reply, model, app="shop", after=b"", through=gateway, **ids):
        provider.reply([after, chat.completion(reply)])
        headers = {f"x-scoregate-{name}": value for name, value in ids.items()}
        headers["x-scoregate-token"] = f"token-of-the-{app}-app"
        return through.post(chat.request(model=model), headers=headers)

    return send


def visit(page, place):
    page.goto(f"{page.url.partition('#')[0]}#/{place}")


def open_feed(page, filters):
    visit(page, f"feed?{filters}")
    expect(page.get_by_role("status")).to_have_text("Live")
    return page.locator("a.event")


def button(page, name):
    return page.get_by_role("button", name=name)


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def replies(page):
    return page.locator("a.event .excerpt").all_text_contents()


def test_the_search_box_opens_what_was_pasted_from_any_view(page, send, gateway):
    blocked = send(f"Card {CARD}", "sought", user="u-17", conversation="c-4")
    event = gateway.event(blocked)
    id, notice = event["id"], blocked.json()["choices"][0]["message"]["content"]
    digest = next(span["digest"] for score in event["scores"] for span in score["spans"])
    for view, text, address in (
        ("overview", notice, f"event/{id}"),
        ("rules", f" {id.upper()}. ", f"event/{id}"),
        ("lockouts", id[:8], f"event/{id}"),
        ("connect", f"{'A long reply. ' * 900}{notice}", f"event/{id}"),
        ("feed", "u-17", "feed?app=shop&user=u-17"),
        ("feed", "c-4", "conversation?app=shop&id=c-4"),
        (f"event/{id}", digest, f"feed?digest={digest}"),
    ):
        visit(page, view)
        search(page, text)
        expect(page).to_have_url(f"{gateway.console}/#/{address}")
        page.go_back()
        expect(page).to_have_url(f"{gateway.console}/#/{view}")


def test_a_search_lists_several_matches_or_says_that_there_is_none(page, send, gateway):
    search(page, "twice")
    expect(page.locator("main")).to_contain_text("Nothing found")
    for app in ("shop", "desk"):
        gateway.event(send("Fine.", "sought", app, user="twice"))
    search(page, "twice")
    expect(page.get_by_role("heading", name="2 matches")).to_be_visible()
    page.get_by_role("row", name="desk").get_by_role("link").click()
    expect(page.locator("a.event .app")).to_have_text(["desk"])


def test_blocked_and_would_block_are_told_apart(page, send):
    rows = open_feed(page, "model=outcomes")
    for app in ("shop", "desk"):
        send(f"Card {CARD}", "outcomes", app)
    expect(rows).to_have_count(2)
    for words, app in (("blocked", "shop"), ("would block", "desk")):
        page.get_by_label("Filter by outcome").select_option(words)
        expect(rows.locator(".app")).to_have_text([app])
        expect(rows.locator(".badge").last).to_have_text(words)


def test_the_time_control_takes_a_period_or_local_times(browser, gateway, send):
    event = gateway.event(send("Fine.", "timed"))
    local = datetime.fromisoformat(event["time"]).astimezone(ZoneInfo("Asia/Tokyo"))
    with console_page(browser, gateway.console, timezone_id="Asia/Tokyo") as page:
        rows = open_feed(page, "model=timed")
        page.get_by_label("Filter by time").select_option("Last hour")
        expect(page).to_have_url(re.compile("model=timed&since=1h$"))
        for start, end, found in ((-9, -2, 0), (-2, 2, 1), (2, 9, 0)):
            times = [f"{local + timedelta(minutes=n):%Y-%m-%dT%H:%M}" for n in (start, end)]
            button(page, "Between").click()
            page.get_by_label("From", exact=True).fill(times[0])
            page.get_by_label("Until", exact=True).fill(times[1])
            button(page, "Apply").click()
            expect(button(page, "Apply")).to_be_hidden()
            expect(rows if found else page.get_by_text("No exchange meets")).to_have_count(1)
            expect(page.locator(".range input").first).to_have_value(times[0])


def test_back_returns_to_the_same_paused_rows_at_the_same_place(page, send, gateway):
    rows = open_feed(page, "model=held")
    for number in range(60):
        send(f"Reply {number}.", "held")
    expect(rows).to_have_count(60)
    button(page, "Pause").click()
    assert "paused=" in page.url
    before = replies(page)
    gateway.event(send("While paused.", "held"))
    rows.nth(50).scroll_into_view_if_needed()
    top = page.evaluate("() => scrollY")
    assert top > 0
    rows.nth(50).click()
    expect(page.locator(".passage")).to_contain_text(["Reply 9."])
    page.go_back()
    expect(button(page, "Resume (1 new)")).to_be_attached()
    assert (replies(page), page.evaluate("() => scrollY")) == (before, top)
    page.reload()
    expect(button(page, "Resume (1 new)")).to_be_attached()
    assert replies(page) == before
    button(page, "Resume").click()
    expect(rows.first).to_contain_text("While paused.")
    assert "paused=" not in page.url


def test_paging_leaves_the_filter_and_the_export_alone(page, send, gateway):
    for number in range(105):
        last = send(f"Reply {number}.", "paged")
    gateway.event(last)
    rows = open_feed(page, "model=paged")
    send("Reply 105.", "paged")
    expect(rows.first).to_contain_text("Reply 105.")
    button(page, "Older").click()
    expect(rows.locator(".excerpt")).to_have_text([f"Reply {n}." for n in range(5, -1, -1)])
    assert "until" not in page.url
    with page.expect_download() as download:
        page.get_by_role("link", name="Export JSONL").click()
    assert len(download.value.path().read_text().splitlines()) == 106


@pytest.mark.parametrize("paused", [False, True])
def test_a_slow_reply_appears_when_it_ends(page, send, provider, gateway, paused):
    model, release = f"overtaken-{paused}", threading.Event()
    rows = open_feed(page, f"model={model}")
    provider.requests = []
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(send, f"Slow: {CARD}", model, "desk", after=release)
        until(lambda: provider.requests, "the slow request")
        for number in range(110):
            send(f"Reply {number}.", model)
        expect(rows.first).to_contain_text("Reply 109.")
        if paused:
            button(page, "Pause").click()
        release.set()
        gateway.event(slow.result())
    if paused:
        button(page, "Resume (1 new)").click()
    expect(rows.first).to_contain_text("Slow:")
    seen = replies(page)
    button(page, "Older").click()
    expect(rows.first).to_contain_text("Reply 10.")
    assert len({*seen, *replies(page)}) == 111


def test_a_judges_failure_shows_in_its_row(page, send, judge, monkeypatch):
    monkeypatch.setattr(judge, "status", 401)
    rows = open_feed(page, "model=unjudged")
    send("A claim.", "unjudged", "judged")
    expect(rows.locator(".outcome")).to_have_text("scorer failed")
    expect(rows.locator(".failure")).to_contain_text(re.compile("misinfo: .*401"))


def test_a_frozen_gateway_is_called_stale_until_it_answers(page, send, gateway):
    rows = open_feed(page, "model=frozen")
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("What is shown is stale")
        expect(page.get_by_role("status")).to_have_text("Stale")
    finally:
        gateway.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.get_by_role("alert")).not_to_contain_text("stale")
    send("Thawed.", "frozen")
    expect(rows).to_have_count(1)


def test_a_mistyped_filter_is_reported_once_and_on_screen(browser, gateway):
    with console_page(browser, gateway.console, tolerated=["400"], viewport=PHONE) as page:
        asked = []
        page.on("request", lambda request: "1hr" in request.url and asked.append(request.url))
        visit(page, "feed?since=1hr")
        expect(page.get_by_role("status")).to_have_text("Invalid filter")
        expect(page.get_by_text("since must be a time")).to_be_in_viewport()
        asked.clear()
        for _ in range(3):  # Longer than the wait before a reconnection.
            page.wait_for_event("response", lambda response: response.url.endswith("/status"))
        assert not asked
        page.get_by_role("link", name="Remove the filter since").click()
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.get_by_text("since must be a time")).to_have_count(0)


@pytest.mark.parametrize("width", [390, 1280])
def test_long_model_names_are_shown_whole(browser, gateway, send, width):
    stem = "accounts/example/models/llama-v3p1-405b-instruct-long-context-2030-01"
    for ending in ("-02", "-09"):
        gateway.event(send("Fine.", stem + ending, user=f"models-{width}"))
    with console_page(browser, gateway.console, viewport={"width": width, "height": 800}) as page:
        models = open_feed(page, f"user=models-{width}").locator(".model")
        expect(models).to_have_text([f"{stem}-09", f"{stem}-02"])
        whole = "e => e.clientWidth > 0 && e.scrollWidth <= e.clientWidth"
        assert all(model.evaluate(whole) for model in models.all())


def test_the_feed_and_the_header_can_be_tapped_on_a_phone(browser, gateway, send):
    gateway.event(send("Fine.", "tapped", user="u", conversation="c" * 120))
    with console_page(browser, gateway.console, token=READ_TOKEN, viewport=PHONE) as page:
        expect(open_feed(page, "model=tapped&since=2h")).to_have_count(1)
        button(page, "Between").click()
        for target in page.locator(":is(a, button, select, input):visible").all():
            box = target.bounding_box()
            assert min(box["width"], box["height"]) >= 28, target.evaluate("e => e.outerHTML")
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 390


def test_only_a_read_only_sign_in_says_so(browser, gateway, page):
    expect(page.get_by_text("Read-only", exact=True)).to_be_hidden()
    with console_page(browser, gateway.console, token=READ_TOKEN) as reader:
        expect(reader.get_by_text("Read-only", exact=True)).to_be_visible()
