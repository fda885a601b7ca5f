"""The exchange's page in a real browser, against the real gateway."""

import csv
import re

import pytest

from tests.console.test_conversation_page import assert_fits, visit
from tests.support import chat
from tests.support.browser import PHONE, console_page, expect
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.running import Running, until

EMAIL, OTHER = "jane.doe@fastmail.com", "omar.haddad@fastmail.com"
FILLER = "Nothing to see in this sentence. " * 60
POLICY = """\
mode: enforce
upstreams:
  mock: {url: "URL"}
rules:
  - {name: hide, scorer: pii, action: redact, direction: both}
"""


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def gateway(provider, tmp_path):
    """A gateway whose policy has no `scorers` key."""
    gateway = Running(tmp_path, {})
    (tmp_path / "policy.yaml").write_text(POLICY.replace("URL", provider.url))
    with gateway:
        yield gateway


def exchange(gateway, provider, reply, said="Hello"):
    provider.reply(lambda seen: [chat.completion(reply)])
    return gateway.event(gateway.post(chat.request(said)))


def test_pasting_the_offered_lines_ends_the_false_alarm(browser, gateway, provider):
    exchange(gateway, provider, f"Ask {EMAIL}.")
    both = exchange(gateway, provider, f"Ask {EMAIL} or {OTHER}.")
    with console_page(browser, gateway.console, permissions=["clipboard-read"]) as page:
        visit(page, f"event/{both['id']}")
        page.get_by_role("button", name="False alarm").click()
        expect(page.locator(".effect")).to_contain_text("would clear 2 stored exchanges")
        page.get_by_role("group", name="Values to allow").get_by_role("button").last.click()
        expect(page.locator(".effect")).to_have_text(
            "This would clear 1 stored exchange: no rule would fire there. In 1 more, another "
            "value or rule would still fire. This exchange would still be flagged."
        )
        expect(page.locator(".allow")).to_contain_text("paste this at the end of")
        page.get_by_role("button", name="Copy").click()
        expect(page.locator(".allow [aria-live]")).to_contain_text(re.compile("Copied|selected"))
        with (gateway.folder / "policy.yaml").open("a") as file:
            file.write(page.locator(".allow pre").text_content())
        assert (gateway.folder / "policy.yaml").read_text().endswith("\n")
        # With no reload, the offer moves on to the other value, in the block that now exists.
        expect(page.locator(".allow")).to_contain_text("paste this after line")
    until(lambda: "policy reloaded" in gateway.output, "the reload")
    assert exchange(gateway, provider, f"Ask {EMAIL}.")["rules"] == []
    assert exchange(gateway, provider, f"Ask {OTHER}.")["rules"] == ["hide"]


def test_findings_are_shown_in_their_text_and_the_page_suits_a_phone(browser, gateway, provider):
    event = exchange(gateway, provider, f"{FILLER}Then ask {OTHER}.", f"Write to {EMAIL} today.")
    with console_page(browser, gateway.console, viewport=PHONE) as page:
        visit(page, f"event/{event['id']}")
        expect(page.locator(".passage .said")).to_contain_text(
            ["Write to [REDACTED:email] today.", "Nothing to see", "Then ask [REDACTED:email]."]
        )
        page.get_by_role("button", name="False alarm").click()
        expect(page.locator(".allow pre")).to_be_visible()
        assert_fits(page)
        for target in page.locator("main :is(a, button, summary)").all():
            box = target.bounding_box()
            assert min(box["width"], box["height"]) >= 32, target.text_content()
    assert b"fastmail" not in gateway.everything_kept()


def test_an_empty_export_of_labels_is_explained_and_not_downloaded(browser, gateway, provider):
    event = exchange(gateway, provider, f"Ask {EMAIL}.")
    with console_page(browser, gateway.console) as page:
        downloads = []
        page.on("download", downloads.append)

        def export_says(words):
            visit(page, "feed")
            page.get_by_role("link", name="Export Labels").click()
            expect(page.get_by_text(words)).to_be_visible()

        export_says("no exchange here has a label")
        visit(page, f"event/{event['id']}")
        page.get_by_role("button", name="False alarm").click()
        expect(page.locator(".allow")).to_be_visible()
        export_says("the text behind 1 label was masked")
        assert not downloads


def test_code_is_exported_to_csv_unchanged_and_a_formula_as_text(browser, gateway, provider):
    for reply in ("for(i=0;i<3;++i)", "=1+1;=A1"):
        exchange(gateway, provider, reply)
    with console_page(browser, gateway.console) as page:
        visit(page, "feed")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        assert [row["excerpt"] for row in rows] == ["'=1+1;'=A1", "for(i=0;i<3;++i)"]


def test_scroll_and_selection_survive_a_late_score(browser, provider, tmp_path):
    with MockJudge(delay=120) as judge:
        policy = {
            "upstreams": {"mock": {"url": provider.url}},
            "judges": {"default": {"base_url": judge.url, "model": "judge"}},
            "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
            "rules": [{"scorer": "misinfo", "action": "log"}],
            "record": "masked",
        }
        with (
            Running(tmp_path, policy) as gateway,
            console_page(browser, gateway.console, viewport=PHONE) as page,
        ):
            event = exchange(gateway, provider, "A line of the reply.\n" * 200)
            visit(page, f"event/{event['id']}")
            expect(page.get_by_text("scoring…")).to_be_visible()
            page.get_by_text("The policy behind this decision").click()
            reply = page.locator(".passage .said").last
            reply.evaluate(
                """(box) => {
                  box.scrollIntoView();
                  box.scrollTop = 900;
                  getSelection().setBaseAndExtent(box.firstChild, 2, box.firstChild, 6);
                }"""
            )
            look = "(box) => [box.scrollTop, String(getSelection()), box.getBoundingClientRect().y]"
            before = reply.evaluate(look)
            judge.answer_now()
            expect(page.locator(".headline")).to_be_attached()  # The verdict adds it, above.
            assert before[:2] == [900, "line"]
            assert reply.evaluate(look) == [900, "line", pytest.approx(before[2], abs=1)]
            expect(page.locator("details[open]")).to_have_count(1)
