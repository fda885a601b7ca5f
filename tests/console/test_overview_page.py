"""The overview, the rules and the shared layout in a real browser, against the real gateway."""

import json
import re

import pytest

from tests.console.test_page import CARD, button, visit
from tests.support import chat
from tests.support.browser import PHONE, console_page, expect
from tests.support.running import Running, until

EMAIL = "jo.marsh@fastmail.com"
APPS = ("shop", "desk", "quiet", "polite", "private", "tuned", "strict")
LONG = "accounts/acme/models/llama-v3p1-405b-instruct-long-context-2030-"
LEAST_TAP = 24
LOCKOUT = {"per": "user", "rules": ["personal"], "after": 1, "within": 600, "for": 600}


def policy(provider, **tuned):
    return {
        "on_error": "pass",
        "upstreams": {"mock": {"url": provider.url}},
        "apps": {app: {"tokens": [f"token-of-the-{app}-app"]} for app in APPS},
        "rules": [
            {"name": "personal", "scorer": "pii", "action": "log"}
            | {"apps": ["shop", "desk", "strict"]},
            {"name": "refused", "scorer": "refusal", "action": "log", "apps": ["polite"]},
            {"name": "hidden", "scorer": "pii", "action": "pseudonymize", "apps": ["private"]}
            | {"direction": "request"},
            {"name": "tuned", "scorer": "pii", "action": "log", "apps": ["tuned"]}
            | {"categories": ["email"]}
            | tuned,
        ],
    }


@pytest.fixture(scope="module")
def gateway(browser, provider, tmp_path_factory):
    with Running(tmp_path_factory.mktemp("overview"), policy(provider)) as gateway:
        yield gateway


@pytest.fixture
def send(gateway, provider):
    def send(reply, app="shop", model="test-model", **request):
        provider.reply([reply if isinstance(reply, bytes) else chat.completion(reply)])
        headers = {"x-scoregate-token": f"token-of-the-{app}-app"}
        return gateway.event(gateway.post(chat.request(model=model) | request, headers=headers))

    return send


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def test_focus_and_selection_follow_their_rows_when_the_order_changes(page, send):
    send(f"Card {CARD}", "shop", "focus")
    send("Fine.", "desk", "focus")
    visit(page, "overview?model=focus")
    names = card(page, "By app").locator(".name")
    expect(names).to_have_text(["shop", "desk"])
    desk = card(page, "By app").get_by_role("link", name="desk")
    desk.focus()
    desk.select_text()
    for _ in range(2):
        send(f"Card {CARD}", "desk", "focus")
    expect(names).to_have_text(["desk", "shop"])
    expect(desk).to_be_focused()
    assert page.evaluate("() => getSelection().toString()").strip() == "desk"


def test_a_press_held_across_a_redraw_is_a_click_on_what_was_pressed(page, send):
    send(f"Card {CARD}", "shop", "press")
    send("Fine.", "desk", "press")
    visit(page, "overview?model=press")
    expect(card(page, "By app").locator(".name")).to_have_text(["shop", "desk"])
    card(page, "By app").get_by_role("link", name="desk").hover()
    page.mouse.down()
    for _ in range(2):
        send(f"Card {CARD}", "desk", "press")
    for _ in range(3):  # Each poll starts only after the one before it has drawn.
        page.wait_for_event("response", lambda response: "/api/overview" in response.url)
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"#/feed\?.*app=desk"))


def test_the_app_menu_stays_full_and_live_and_every_card_shares_its_scope(page, send):
    for _ in range(2):
        send(f"Card {CARD}", "shop", "scope")
    for _ in range(3):
        send(f"Write to {EMAIL}", "desk", "scope")
    send(f"Card {CARD}", "desk", "scope")
    visit(page, "overview?model=scope")
    menu, repeated = page.get_by_label("Filter by app"), card(page, "Repeated values")
    expect(repeated.locator("tbody tr")).to_have_count(2)
    menu.select_option("shop")
    expect(repeated.locator("tbody tr")).to_have_count(1)
    expect(repeated.locator("td").nth(1)).to_have_text("2")
    expect(card(page, "Gateway")).to_contain_text("For all apps and models.")
    expect(menu).to_contain_text("desk")
    send("Fine.", "strict")
    expect(menu).to_contain_text("strict")
    expect(menu).to_have_value("shop")
    repeated.get_by_role("link").click()
    expect(page.locator("a.event")).to_have_count(2)


def test_unscanned_traffic_leads_the_headline(page, send):
    send("Fine.", model="half")
    assert not send(b"This is not JSON.", model="half")["scanned"]
    visit(page, "overview?model=half")
    headline = page.locator(".headline")
    expect(headline.locator("strong")).to_contain_text(
        "1 of 2 exchanges (50%) could not be scanned"
    )
    expect(headline).to_have_attribute("data-kind", "warning")
    headline.get_by_role("link").click()
    expect(page.locator("a.event")).to_contain_text(["unscanned"])


def test_refusals_that_no_rule_measures_are_not_shown_as_zero(page, send):
    send("Fine.", "quiet", "refusing")
    send("Fine.", "polite", "refusing")
    visit(page, "overview?model=refusing")
    expect(page.get_by_role("link", name="Refusals: 0")).to_be_visible()
    unmeasured = card(page, "By app").locator("tr", has=page.get_by_label("Not measured"))
    expect(unmeasured.locator(".name")).to_have_text(["quiet"])
    page.get_by_label("Filter by app").select_option("quiet")
    expect(card(page, "Refusals")).to_contain_text("Not measured")


def test_an_exchange_whose_values_all_became_stand_ins_is_no_alarm(page, send, gateway):
    send("Fine.", "private", messages=[{"role": "user", "content": f"Write to {EMAIL}"}])
    visit(page, "overview?app=private")
    expect(page.get_by_role("link", name="Flagged: 1")).to_be_visible()
    expect(page.locator(".headline")).to_contain_text("No leaks found")
    expect(page.locator(".headline")).to_have_attribute("data-kind", "good")
    expect(page.get_by_role("heading", name=re.compile("leaks", re.I))).to_have_count(0)
    totals = gateway.api("/api/overview?app=private").json()["totals"]
    assert (totals["leaks"], totals["leaks_pseudonymized"]) == (1, 1)
    expect(page.locator(".outcome")).to_have_text("1 pseudonymized")


def test_a_table_marks_the_column_that_orders_it(page, send):
    send("Fine.", "shop", "order")
    visit(page, "overview?model=order")
    marked = card(page, "By app").locator("th[aria-sort=descending]")
    expect(marked).to_have_text("Total")
    send(f"Card {CARD}", "desk", "order")
    expect(marked).to_have_text("Got out")


def test_the_window_and_the_slider_survive_a_change_of_view(page, send):
    send(f"Card {CARD}")
    button(page, "7d").click()
    page.get_by_role("link", name="Rules", exact=True).click()
    expect(button(page, "7d")).to_have_attribute("aria-pressed", "true")
    slider = page.get_by_label("Threshold of personal")
    slider.fill("0.2")
    page.get_by_role("link", name="Overview").click()
    expect(button(page, "7d")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("link", name="Rules", exact=True).click()
    expect(slider).to_have_value("0.2")


def test_rules_predicts_only_from_the_scores_of_a_rules_present_version(
    page, send, gateway, provider
):
    def reload(**tuned):
        def in_force():
            return gateway.api("/api/status").json()["policy"]["hash"]

        before = in_force()
        (gateway.folder / "policy.yaml").write_text(json.dumps(policy(provider, **tuned)))
        until(lambda: in_force() != before, "the new policy")

    for _ in range(3):
        send(f"Write to {EMAIL}", "tuned")
    reload(threshold=0.3)
    visit(page, "rules?rule=tuned")
    expect(page.locator(".answer")).to_contain_text("At 0.30, 3 of 3 exchanges")
    expect(page.locator(".rule .note")).to_be_hidden()

    reload(categories=["credit_card"])
    expect(page.locator(".answer")).to_contain_text("nothing to predict from")
    send(f"Write to {EMAIL}", "tuned")
    send(f"Card {CARD}", "tuned")
    expect(page.locator(".answer")).to_contain_text("At 0.50, 1 of 2 exchanges")
    expect(page.locator(".rule .note")).to_contain_text("leaves out 3")
    page.locator(".answer a").click()
    expect(page.locator("a.event")).to_contain_text(["Card"])
    expect(page.locator("a.event")).to_have_count(1)

    page.go_back()
    page.get_by_role("slider").fill("0")
    page.get_by_role("link", name="2 of 2 exchanges").click()
    expect(page.locator("a.event")).to_have_count(2)


def test_long_model_names_are_told_apart(browser, gateway, send):
    for ending in ("01", "02"):
        send("Fine.", "quiet", LONG + ending)
    with console_page(browser, gateway.console) as page:
        visit(page, "overview?app=quiet")
        names = card(page, "By model").locator(".name", has_text=LONG)
        expect(names).to_have_count(2)
        for size in ({"width": 1280, "height": 800}, PHONE):
            page.set_viewport_size(size)
            assert names.evaluate_all("all => all.every(n => n.scrollWidth <= n.clientWidth)")
            assert page.evaluate("() => document.documentElement.scrollWidth") <= size["width"]


def test_links_and_controls_on_a_phone_are_large_enough_to_tap(browser, gateway, send):
    send(f"Card {CARD}", user="u1")
    too_small = f"""all => all.filter(target => {{
        const box = target.getBoundingClientRect();
        return box.width && Math.min(box.width, box.height) < {LEAST_TAP};
    }}).map(target => target.outerHTML)"""
    with console_page(browser, gateway.console, viewport=PHONE) as page:
        for place, content in {"overview": ".ranking", "rules": ".counts a"}.items():
            visit(page, place)
            page.locator(content).first.wait_for()
            targets = page.locator("main :is(a, button, input, select):not(.events *)")
            assert targets.evaluate_all(too_small) == []


def test_a_lockout_can_be_lifted_on_a_phone_without_scrolling_sideways(browser, provider, tmp_path):
    settings = policy(provider) | {"lockouts": [LOCKOUT]}
    with (
        Running(tmp_path, settings) as gateway,
        console_page(browser, gateway.console, viewport=PHONE) as page,
    ):
        provider.reply([chat.completion(f"Card {CARD}")])
        headers = {"x-scoregate-token": "token-of-the-shop-app"}
        gateway.post(chat.request() | {"user": "customer_number_" + "7" * 24}, headers=headers)
        visit(page, "lockouts")
        expect(button(page, "Lift")).to_be_in_viewport(ratio=1)
        button(page, "Lift").click()
        expect(page.get_by_text("Nobody is locked out.")).to_be_visible()


def test_an_error_is_on_screen_however_far_the_page_is_scrolled(browser, gateway, send):
    send(f"Card {CARD}")
    with console_page(browser, gateway.console, viewport=PHONE, tolerated=["ERR_FAILED"]) as page:
        card(page, "Gateway").scroll_into_view_if_needed()
        page.route(re.compile("/api/overview"), lambda route: route.abort())
        expect(page.get_by_text("The console is not answering.")).to_be_in_viewport()
        assert page.evaluate("() => scrollY") > PHONE["height"]
