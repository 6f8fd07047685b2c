"""The inspector in headless Chromium. To make the README's picture:

SCREENSHOT=docs/inspector.png pytest tests/streams/web/test_inspector.py -k stories
"""

import os
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import program
from tests.streams.web.support import ADMIN, READER, claim, event, new_id, prompt

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET) as it,
    ):
        yield it


@pytest.fixture
def page(browser):
    """A test fails if the page throws, breaks its policy, or asks another host for anything."""
    with browser.new_context(
        viewport={"width": 1200, "height": 440}, device_scale_factor=1.5, locale="en-GB", timezone_id="UTC"
    ) as tab:
        page, faults = tab.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on(
            "request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url)
        )
        yield page
        assert faults == []


def sign_in(page, token):
    page.locator("#token").fill(token)
    page.get_by_role("button", name="Open").click()


def test_it_tells_the_samples_stories(site, page):
    page.goto(site.workers[0].url)
    sign_in(page, ADMIN)
    page.locator("section", has_text="Needs attention").get_by_role("link", name="migrate-orders").click()
    expect(page.locator(".turn.stopped")).to_contain_text("Stopped")
    expect(page.locator(".turn.stopped .failure")).to_have_count(0)
    expect(page.locator(".turn.failed .failure")).to_contain_text("529: the provider is overloaded.")
    expect(page.locator(".plan")).to_contain_text("revert to a2, then run u2 again, model acme/large")

    page.goto(f"{site.workers[0].url}/#c=review-invoice-pr")
    expect(page.locator(".changed")).to_contain_text("acme/billing#88 went from open to closed")
    expect(page.locator(".claim.superseded")).to_contain_text("pr-closed has a later time")
    if path := os.environ.get("SCREENSHOT"):
        page.screenshot(path=path)
    page.locator("#slider").fill("6")
    expect(page.locator(".subject summary .badge")).to_have_text("open")
    expect(page.locator(".turn.running")).to_have_count(1)
    page.get_by_role("button", name="Live").click()
    expect(page.locator(".subject summary .badge")).to_have_text("closed")


def test_it_is_live_and_a_slider_holds_its_place(open_worker, open_client, page):
    conversation = ".."
    page.goto(f"{open_worker.url}/#{urlencode({'c': conversation})}")
    expect(page.locator("#notice")).to_contain_text("no event of this conversation")
    open_client.send([*prompt(conversation, "u", "Hello"), claim(conversation, "open", version=1)])
    expect(page.locator(".row.user")).to_contain_text("Hello")
    open_client.send(event(conversation, "delta", message_id="u", part_id="p", text=" there"))
    expect(page.locator(".row.user")).to_contain_text("Hello there")

    page.locator("#slider").fill("3")
    open_client.send(claim(conversation, "closed", version=1))
    expect(page.locator("#position")).to_have_text("seq 3 of 5")
    expect(page.locator(".row.user .text")).to_have_text("Hello")
    page.get_by_role("button", name="Live").click()
    expect(page.locator(".subject summary .badge")).to_have_text("conflict: closed or open")
    expect(page.locator("section", has_text="Open conflicts").locator(".name")).to_have_text(conversation)


def test_markup_stays_text_and_a_token_sees_only_its_own(site, page):
    conversation = new_id("team/") + MARKUP
    error = {"name": MARKUP, "message": MARKUP}
    site.admit(
        *prompt(conversation, MARKUP, MARKUP),
        event(
            conversation,
            "message",
            message_id="a",
            role="assistant",
            parent_id=MARKUP,
            model=MARKUP,
            error=error,
        ),
        claim(conversation, MARKUP, MARKUP, subject=MARKUP, text=MARKUP),
    )
    page.goto(f"{site.other(conversation).url}/#{urlencode({'c': conversation})}")
    sign_in(page, "not-a-token")
    expect(page.locator("#notice")).to_have_text("this token is not known")
    sign_in(page, READER)
    for place in "h2", ".item.open", ".row.user", ".failure", ".plan", ".claim", "#event":
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)
    expect(page.locator("#list")).not_to_contain_text("migrate-orders")
