"""The page in a real browser, against the real gateway."""

import json
import re
import sqlite3
import threading
from contextlib import closing

import pytest

from gateway.console.store.sqlite import writing
from gateway.console.store.sqlite.schema import FILE_NAME
from gateway.core.event import Check, KeptPiece
from gateway.core.score import Score, Span
from gateway.policy.loading import built_in_text
from tests.console.serving import recent
from tests.support import chat
from tests.support.browser import PHONE, console_page, expect
from tests.support.deployment import yaml_of
from tests.support.judge import MockJudge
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
def judge():
    with MockJudge(rationale=f"Untrue. {MARKUP}") as judge:
        yield judge


@pytest.fixture(scope="module")
def gateway(browser, provider, judge, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with Running(folder, policy(provider, judge), SCOREGATE_CONSOLE_READ_TOKEN=READ_TOKEN) as it:
        yield it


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
    expect(page.locator(".headline")).to_have_text("No flagged value got out. It was redacted.")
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
    expect(page.locator(".headline")).to_have_text(
        "1 flagged value got out. Reached the app: credit_card. "
        "The rule that would block was not enforced."
    )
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


@pytest.fixture
def show(gateway, request):
    """Store an event that is built by hand, and open its page."""

    def show(page, **fields):
        policy = gateway.api("/api/status").json()["policy"]["hash"]
        name = re.sub(r"\W", "-", request.node.name)[-60:]
        event = recent(name, **{"policy": policy, "status": 200} | fields)
        with closing(sqlite3.connect(gateway.data / FILE_NAME, timeout=30)) as db, db:
            writing.add(db, [event])
        visit(page, f"event/{event.id}")

    return show


def found(category, *spans, **fields):
    return Score(value=1, scorer="pii", category=category, spans=spans, **fields)


def done(action, **fields):
    return {"action": action, "applied": action, "enforced": True, "rules": ("personal",)} | fields


STOPPED = found("credit_card", Span(0, 9, "0", digest="card", escaped=False))
SENT = found("email", Span(10, 19, "0", digest="mail", escaped=True))
UNMARKED = found("credit_card", Span(0, 9, "0", digest="card"))
FAILED = Score(value=None, scorer="misinfo", error="no answer in 2 s")
UNREAD = {"scanned": False, "unscanned_reason": "it is not JSON"}
UNREAD_NOTE = ("on_error is block, and it could not be scanned",)
HEADLINES = {
    "all stopped": (
        done("redact", leak=True, scores=(STOPPED,)),
        ("good", "No flagged value got out. It was redacted."),
    ),
    "one of two": (
        done("redact", leak=True, scores=(STOPPED, SENT)),
        ("leak", "1 of 2 flagged values got out. Reached the app: email."),
    ),
    "stopped but unread": (
        done("redact", leak=True, scores=(STOPPED,), **UNREAD),
        (
            "warning",
            "This exchange was not scanned in full. Reason: it is not JSON. "
            "What was not checked may have got out.",
        ),
    ),
    "stopped but a scorer failed": (
        done("redact", leak=True, scores=(STOPPED, FAILED)),
        (
            "warning",
            "Not every scorer gave a verdict. Reason: misinfo failed (no answer in 2 s). "
            "What was not checked may have got out.",
        ),
    ),
    "sent and then unreadable": (
        done("block", leak=True, scores=(SENT,), notes=UNREAD_NOTE, **UNREAD),
        (
            "leak",
            "1 flagged value got out. Reached the app: email. It had been sent before the block. "
            "Blocked with no verdict. The policy has on_error: block, and it could not be scanned "
            "(it is not JSON).",
        ),
    ),
    "older and stopped": (
        done("redact", leak=True, scores=(UNMARKED,)),
        ("good", "Nothing that an enforced redact rule matched got out."),
    ),
    "older and partly sent": (
        done("block", leak=True, scores=(UNMARKED,), escaped_chars=4),
        ("leak", "4 flagged characters got out. It had been sent before the block."),
    ),
    "older and logged": (
        done("log", leak=True, scores=(UNMARKED,)),
        ("leak", "What was flagged got out. The rules that fired only log."),
    ),
}


@pytest.mark.parametrize("mix", HEADLINES)
def test_the_headline_is_true_in_every_mix(page, show, mix):
    fields, (tone, words) = HEADLINES[mix]
    show(page, **fields)
    expect(page.locator(".headline")).to_have_text(words)
    expect(page.locator(".headline")).to_have_attribute("data-kind", tone)


@pytest.mark.parametrize("late_value", [0.1, 0.9])
@pytest.mark.parametrize("older", [False, True])
def test_a_block_with_no_verdict_says_so_and_quotes_no_score(page, show, older, late_value):
    fields = done("block", rules=("untrue",), scores=(FAILED,))
    notes = ("on_error is block, and misinfo gave no verdict",)
    check = Check("untrue", late_value, queued=True, failed_closed=not older)
    show(page, **fields, notes=notes, checks=(check,))
    expect(page.locator(".headline")).to_have_text(
        "Blocked with no verdict. The policy has on_error: block, "
        "and misinfo failed (no answer in 2 s)."
    )
    expect(page.get_by_text("no verdict, and on_error is block")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("scored 0.")


def test_each_value_is_listed_with_its_pieces_and_its_reader(page, show):
    pieces = (
        KeptPiece(key="0"),
        KeptPiece(key="1", channel="tool_call", tool="pay", choice=1),
        KeptPiece(key="2", direction="request"),
    )
    card = [Span(n, n + 9, "0", digest="card", escaped=False) for n in (0, 20)]
    scores = (
        found("email", Span(40, 49, "0", digest="mail", escaped=False)),
        found("credit_card", *card, Span(0, 9, "1", digest="card", escaped=True)),
        found("credit_card", Span(0, 9, "2", digest="card", escaped=True), direction="request"),
        found("phone", Span(50, 59, "0", digest="fired no rule")),
    )
    show(page, **done("redact", leak=True, scores=scores, pieces=pieces))
    expect(page.locator(".value strong")).to_have_text(["credit_card", "email"])
    expect(page.locator(".value").first.locator(".place > *")).to_have_text(
        [
            *("Reply, tool call pay, choice 1", "reached the app"),
            *("Request, text", "reached the provider"),
            *("Reply, text, choice 0 · 2 times", "stopped"),
        ]
    )


def test_a_thousand_values_fit_a_phone_and_what_got_out_is_first(browser, gateway, show):
    spans = [Span(n, n + 1, "0", digest=f"d{n}", escaped=n == 999) for n in range(1000)]
    scores = (found("email", *spans, metadata={"span_count": 1500}),)
    pieces = (KeptPiece(key="0", channel="tool_call", tool="t" * 120),)
    with console_page(browser, gateway.console, viewport=PHONE) as page:
        show(page, **done("redact", leak=True, scores=scores, pieces=pieces))
        expect(page.locator(".headline")).to_contain_text("At least 1 flagged value got out.")
        expect(page.locator(".value:visible")).to_have_count(8)
        expect(page.locator(".value").first).to_contain_text("reached the app")
        page.get_by_text("992 more values").click()
        expect(page.locator(".value:visible")).to_have_count(1000)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 390


def test_the_built_in_policy_tells_what_it_let_out(browser, provider, tmp_path):
    builtin = yaml_of(built_in_text()) | {"mode": "enforce"}
    token, email = "ghp_" + "Zq3x9Lm2Vt7R" * 3, "jo.marsh@fastmail.com"
    call = chat.call(json.dumps({"card": CARD, "token": token}), "pay")
    with (
        Running(tmp_path, builtin | {"upstreams": {"mock": {"url": provider.url}}}) as gateway,
        console_page(browser, gateway.console) as page,
    ):

        def exchange(message):
            provider.reply([chat.completion(message)])
            response = gateway.post(chat.request())
            visit(page, f"event/{gateway.event(response)['id']}")
            return chat.assemble(response.content)

        def places(category):
            return page.locator(".value", has_text=category).locator(".place > *")

        got = exchange(f"The card is {CARD}, and the address is {email}.")
        assert email in got["content"] and CARD not in got["content"]
        expect(page.locator(".headline")).to_have_text(
            "1 of 2 flagged values got out. Reached the app: email."
        )
        expect(places("email")).to_have_text(["Reply, text", "reached the app"])
        expect(places("credit_card")).to_have_text(["Reply, text", "stopped"])

        got = exchange({"content": f"I will charge {CARD}."} | call)
        assert CARD not in got["content"]
        assert json.loads(got["arguments0"]) == {"card": CARD, "token": token}
        expect(page.locator(".headline")).to_contain_text("2 flagged values got out.")
        in_call = ["Reply, tool call pay", "reached the app"]
        expect(places("credit_card")).to_have_text([*in_call, "Reply, text", "stopped"])
        expect(places("github")).to_have_text(in_call)

        visit(page, "overview")
        expect(page.locator(".headline")).to_contain_text(re.compile("2 leaks .*: 2 got out"))
        rows = open_feed(page, "escaped=true")
        expect(rows.locator(".outcome")).to_have_text(["got outredacted"] * 2)
        assert gateway.metric("scoregate_escaped_exchanges_total") == 2


def test_a_late_judge_blocks_with_no_verdict(browser, provider, send, tmp_path):
    rule = {"scorer": "misinfo", "action": "block", "threshold": 0.75, "wait": 0.2}
    with (
        MockJudge(delay=60) as judge,
        Running(tmp_path, policy(provider, judge, rules=[rule], on_error="block")) as gateway,
        console_page(browser, gateway.console) as page,
    ):
        visit(page, f"event/{gateway.event(send('A claim.', through=gateway))['id']}")
        judge.answer_now()
        expect(page.get_by_text(judge.rationale)).to_be_visible()
        expect(page.locator(".headline")).to_have_text(
            "Blocked with no verdict. The policy has on_error: block, "
            "and misinfo failed (it missed its wait of 0.2 s)."
        )
        expect(page.get_by_text("no verdict, and on_error is block")).to_be_visible()
