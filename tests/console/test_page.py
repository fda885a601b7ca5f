"""The page in a real browser, against the real gateway."""

import json
import re
import threading

import pytest

from tests.support import chat
from tests.support.browser import PHONE, chromium, console_page, expect
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.running import TOKEN, Running, until

READ_TOKEN = "read-only-token-for-tests"
CARD = "4539 1488 0343 6467"
MARKUP = '<img src="/x" onerror="document.title=1"><b>bold</b>'
APPS = ("shop", "desk", "judged", "paging")


def policy(provider, judge, **extra):
    return {
        "record": "masked",
        "upstreams": {"mock": {"url": provider.url}},
        "apps": {app: {"tokens": [f"token-of-the-{app}-app"]} for app in APPS},
        "judges": {"default": {"base_url": judge.url, "model": "judge"}},
        "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
        "rules": [
            {"name": "personal", "scorer": "pii", "action": "redact", "except_apps": ["desk"]},
            {"name": "trial", "scorer": "pii", "action": "block", "apps": ["desk"]}
            | {"mode": "shadow"},
            {"name": "untrue", "scorer": "misinfo", "action": "log", "apps": ["judged"]},
        ],
    } | extra


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def judge():
    with MockJudge(rationale=f"Untrue. {MARKUP}") as judge:
        yield judge


@pytest.fixture(scope="module")
def gateway(browser, provider, judge, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with Running(folder, policy(provider, judge), SCOREGATE_CONSOLE_READ_TOKEN=READ_TOKEN) as it:
        yield it


@pytest.fixture
def page(browser, gateway):
    with console_page(browser, gateway.console) as page:
        yield page


@pytest.fixture
def send(gateway, provider):
    def send(reply, app="shop", model="test-model", through=gateway):
        provider.reply([chat.completion(reply)])
        headers = {"x-scoregate-token": f"token-of-the-{app}-app"}
        return through.post(chat.request(model=model), headers=headers).headers["x-scoregate-id"]

    return send


def visit(page, place):
    page.goto(f"{page.url.partition('#')[0]}#/{place}")


def open_feed(page, filters=""):
    visit(page, f"feed?{filters}")
    expect(page.get_by_role("status")).to_have_text("Live")
    return page.locator("a.event")


def button(page, name):
    return page.get_by_role("button", name=name)


def test_the_link_signs_in_and_leaves_no_token_behind(page):
    assert TOKEN not in page.url
    assert TOKEN not in json.dumps(page.context.storage_state())
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def test_signing_in_and_out_by_the_form(browser, gateway):
    with console_page(browser, gateway.console, token=None, tolerated=["401"]) as page:
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("not this console's token")).to_be_visible()
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        button(page, "Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        page.reload()
        expect(page.get_by_label("Token")).to_be_visible()


def test_a_leak_appears_without_a_reload(page, send):
    rows = open_feed(page, "model=live")
    expect(rows).to_have_count(0)
    send(f"The card is {CARD}.", model="live")
    expect(rows).to_contain_text(["leakredacted"])
    rows.click()
    expect(page.locator(".passage mark")).to_have_text("[REDACTED:credit_card]")
    expect(page.get_by_text("Nothing that a redact rule matched got out")).to_be_visible()
    page.get_by_text("The policy behind this decision").click()
    expect(page.locator("details pre")).to_contain_text("except_apps")
    assert CARD not in page.content()


def test_filters_narrow_the_feed_and_survive_a_reload(page, send):
    send("Fine.", model="filtered")
    send(f"Card {CARD}", model="filtered")
    send(f"Card {CARD}", app="desk", model="filtered")
    rows = open_feed(page, "model=filtered")
    expect(rows).to_have_count(3)
    button(page, "Leaks").click()
    expect(rows).to_have_count(2)
    expect(button(page, "Leaks")).to_be_focused()
    page.get_by_label("Filter by app").select_option("desk")
    expect(rows).to_have_count(1)
    assert page.url.endswith("#/feed?model=filtered&leak=true&app=desk")
    page.reload()
    expect(rows).to_have_text([re.compile("would block")])
    rows.click()
    expect(page.get_by_text("19 flagged characters got out")).to_be_visible()
    page.get_by_role("link", name=re.compile(r"seen in \d+ exchanges")).click()
    expect(page).to_have_url(re.compile("digest="))


def test_the_overview_leads_to_an_apps_leaks(page, send, gateway):
    send("Fine.", model="counted")
    gateway.event(send(f"Card {CARD}", app="desk", model="counted"))
    visit(page, "overview?model=counted")
    expect(page.locator(".headline")).to_contain_text(re.compile("1 leak .* all from desk"))
    page.locator(".headline").get_by_role("link", name="desk").click()
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("a.event")).to_have_count(1)


def test_a_paused_feed_holds_still(page, send):
    rows = open_feed(page, "model=paused")
    button(page, "Pause").click()
    send("While paused.", model="paused")
    expect(button(page, "Resume (1 new)")).to_be_visible()
    expect(rows).to_have_count(0)
    button(page, "Resume").click()
    expect(rows).to_have_count(1)


@pytest.mark.parametrize("model", ["watched", "reloaded"])
def test_the_feed_is_bounded_and_pages_back(page, send, model):
    rows = open_feed(page, f"model={model}")
    for number in range(103):
        send(f"Reply {number}.", app="paging", model=model)
    expect(rows.first).to_contain_text("Reply 102.")
    if model == "reloaded":
        page.reload()
    expect(rows).to_have_count(100)
    button(page, "Older").click()
    expect(rows.locator(".excerpt")).to_have_text(["Reply 2.", "Reply 1.", "Reply 0."])


def test_a_judges_score_arrives_live_and_markup_stays_text(page, send, gateway, judge, monkeypatch):
    allowed, respond = threading.Event(), judge.respond
    monkeypatch.setattr(judge, "respond", lambda request: allowed.wait(30) and respond(request))
    gateway.event(send(f"{MARKUP} \u202eback\x1b[2J", app="judged", model="<i>model</i>"))
    expect(page.locator(".groups").last).to_contain_text("<i>model</i>")
    rows = open_feed(page, "model=<i>model</i>")
    expect(rows).to_contain_text([MARKUP])
    rows.click()
    expect(page.locator(".passage").last).to_contain_text(f"{MARKUP} ⟨U+202E⟩back⟨U+001B⟩[2J")
    expect(page.get_by_text("scoring…")).to_be_visible()
    allowed.set()
    expect(page.locator(".score").first).to_contain_text(f"Untrue. {MARKUP}")
    expect(page.get_by_role("group", name="Label untrue")).to_be_visible()
    expect(page.locator("main img, main b, main i")).to_have_count(0)


def test_labels_are_saved_exported_and_taken_back(page, send, gateway):
    event = gateway.event(send(f"Card {CARD}", model="labelled"))["id"]
    visit(page, f"event/{event}")
    button(page, "False alarm").press("Enter")
    expect(button(page, "False alarm")).to_have_attribute("aria-pressed", "true")
    expect(button(page, "False alarm")).to_be_focused()
    assert [entry["label"] for entry in gateway.event(event)["labels"]] == ["false_alarm"]
    button(page, "Correct").click()
    expect(button(page, "Correct")).to_have_attribute("aria-pressed", "true")

    expect(open_feed(page, "label=correct")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export JSONL").click()
    assert json.loads(download.value.path().read_text())["id"] == event

    visit(page, f"event/{event}")
    button(page, "Correct").click()
    until(lambda: not gateway.event(event)["labels"], "the label to go")


def test_a_read_only_session_cannot_label(browser, send, gateway):
    event = gateway.event(send(f"Card {CARD}"))["id"]
    with console_page(browser, gateway.console, token=READ_TOKEN) as page:
        visit(page, f"event/{event}")
        expect(button(page, "False alarm")).to_be_disabled()


def test_no_view_is_wider_than_a_phone(browser, send, gateway):
    event = gateway.event(send(f"{'w' * 300} {CARD}", model="m" * 150))["id"]
    views = {"": ".tile", "feed": "a.event", "rules": ".rule", f"event/{event}": ".score"}
    with console_page(browser, gateway.console, viewport=PHONE) as page:
        for place, content in views.items():
            visit(page, place)
            page.locator(content).first.wait_for()
            assert page.evaluate("() => document.documentElement.scrollWidth") <= 390, place


def test_the_slider_counts_what_would_have_fired(browser, provider, send, tmp_path):
    answers = [json.dumps({"rationale": "So.", "score": level}) for level in (1, 2, 3, 5)]
    with (
        MockJudge(script=answers) as judge,
        Running(tmp_path, policy(provider, judge)) as gateway,
        console_page(browser, gateway.console) as page,
    ):
        expect(page.locator("pre")).to_contain_text(f"OPENAI_BASE_URL={gateway.url}/openai/v1")
        for number in range(4):
            gateway.event(send(f"Claim {number}.", app="judged", through=gateway), settled=True)
        expect(page.locator(".headline")).to_contain_text("No leaks found")

        visit(page, "rules")
        rule = page.get_by_role("region", name="untrue")
        expect(rule).to_contain_text("At 0.50, 2 of 4 exchanges")
        rule.get_by_role("slider").press("ArrowRight")
        expect(rule).to_contain_text("At 0.51, 1 of 4 exchanges")
        rule.get_by_role("slider").fill("0.25")
        expect(rule).to_contain_text("3 of 4 exchanges (75%) would be logged. 1 more than at 0.50")

        (tmp_path / "policy.yaml").write_text("rules: [{scorer: nonesuch, action: log}]")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("broken.*no scorer has"))


def test_spans_are_marked_by_code_point(browser, provider, judge, send, tmp_path):
    with (
        Running(tmp_path, policy(provider, judge, record="full")) as gateway,
        console_page(browser, gateway.console) as page,
    ):
        event = gateway.event(send(f"🎉🎉 Card {CARD}.", through=gateway))["id"]
        visit(page, f"event/{event}")
        expect(page.locator(".passage mark")).to_have_text(CARD)


def test_the_feed_reconnects_and_catches_up(browser, gateway, send):
    with console_page(browser, gateway.console, tolerated=["ERR_FAILED"]) as page:
        page.route(re.compile("/api/live"), lambda route: route.abort())
        visit(page, "feed?model=missed")
        expect(page.get_by_role("status")).to_have_text("Reconnecting")
        gateway.event(send("Sent meanwhile.", model="missed"))
        page.unroute_all()
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator("a.event")).to_contain_text(["Sent meanwhile."])
