"""A merchandiser's day, in Chromium against a real server."""

import json
import re
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

import abo
from abo.sample import SHOWCASE_ITEM, write_sample_shop
from tests.support.servers import wait_until
from tests.support.shops import catalog_of, visits_of

HOSTILE = '<img src=x onerror="document.title=1"><b>=1+1</b>'


@pytest.fixture(scope="module")
def shop(tmp_path_factory, console_of):
    folder = tmp_path_factory.mktemp("shop")
    home, quick = folder / "home", {"learning": {"enabled": False}}
    abo.build(*write_sample_shop(folder), home=home, config=quick)
    odd = {
        "title": HOSTILE,
        "brand": HOSTILE,
        "category": HOSTILE,
        "image_url": "javascript:alert(1)",
    }
    odd["url"] = odd["image_url"]
    abo.build(
        visits_of(["a", HOSTILE]),
        catalog_of(a=odd | {"size": "S"}, **{HOSTILE: odd}),
        home=home,
        retailer="<i>odd",
    )
    site = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    origin = f"http://localhost:{site.server_port}"
    (folder / "abo.toml").write_text(f'serve.cors_origins = ["{origin}"]')
    with console_of(home, "--config", folder / "abo.toml") as (url, link):
        yield {"url": url, "link": link, "home": home, "folder": folder, "site": origin}
    site.shutdown()


@pytest.fixture
def page(browser, shop):
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(30_000)
        page.goto(shop["link"])
        yield page


def served(shop):
    with urlopen(f"{shop['url']}/v1/recommendations?item_id={SHOWCASE_ITEM}") as answer:
        return [item["item_id"] for item in json.load(answer)["items"]]


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def test_search_pin_hide_boost_and_roll_back(page, shop):
    first = served(shop)
    page.get_by_role("searchbox").fill("DOME tent fellgate")
    page.keyboard.press("Enter")
    page.locator(f"[data-id={SHOWCASE_ITEM}] a").click()
    cards = page.locator("#also_viewed .card")
    expect(cards).to_have_count(21)
    expect(cards.first.locator(".share").first).to_contain_text("%")

    cards.nth(5).get_by_role("link", name="Pin").click()
    expect(page.locator("#preview")).to_contain_text("+5")
    assert served(shop) == first
    press(page, "Save this rule")
    expect(cards.first).to_contain_text("pinned")
    wait_until(lambda: served(shop)[:2] == [first[5], first[0]])

    press(cards.nth(1), "Hide")
    hidden_at = time.monotonic()
    expect(page.locator("#also_viewed")).to_contain_text("(hidden)")
    while first[0] in (before := served(shop)):  # each worker learns of it in its own time
        assert time.monotonic() < hidden_at + 15
    assert len(before) == 21

    page.get_by_role("link", name="Rules", exact=True).click()
    page.get_by_label("Action").select_option("boost")
    page.get_by_label("By a factor of").fill("500")
    page.locator("[name='products.item_ids']").fill(first[-1])
    press(page, "Preview")
    press(page, "Save this rule")
    expect(page.get_by_role("heading", name="Rules", exact=True, level=1)).to_be_visible()
    wait_until(lambda: served(shop)[1] == first[-1], 90)
    abo.rerank(home=shop["home"], config={"list_length": 10})
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page.locator("main")).to_contain_text("lists differ")

    page.get_by_role("link", name="Overview").click()
    press(page, "Roll back")
    wait_until(lambda: len(served(shop)) == 21)


def test_session_recommendations_follow_the_clicks(page, shop):
    page.goto(f"{shop['url']}/console/product?id={SHOWCASE_ITEM}")
    expect(page.locator("#session")).to_have_count(0)
    page.locator("#bought_together .card > a").first.click()
    expect(page.locator(f"#session [data-id={SHOWCASE_ITEM}]")).to_be_visible()


def test_a_shops_text_stays_text_and_no_page_is_wider_than_a_phone(page, shop):
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_label("Retailer").select_option("<i>odd")
    press(page, "Switch")
    expect(page.locator("h1")).to_have_text("<i>odd")
    page.locator(".card > a").first.click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    links = [page.url, page.get_by_role("link", name="Pin").first.evaluate("link => link.href")]
    links += page.locator("nav a").evaluate_all("all => all.map(link => link.href)")
    for link in links:
        assert page.goto(link).ok
        assert page.locator("main img, main b:has-text('='), main i, script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_form_on_another_site_changes_nothing(page, shop):
    form = f"<form method=post action={shop['url']}/console/hide>"
    form += "<button name=hide value=x>Win</button></form>"
    (shop["folder"] / "trap.html").write_text(form)
    page.goto(f"{shop['site']}/trap.html")
    press(page, "Win")
    expect(page.get_by_role("alert")).to_contain_text("another site")
    assert "x" not in abo.hidden_ids(home=shop["home"])


def test_the_manuals_snippet_shows_recommendations(page, shop):
    manual = (Path(__file__).parents[2] / "docs/http.md").read_text()
    (snippet,) = re.findall(r"```html\n(.*?)```", manual, re.DOTALL)
    key = abo.create_key("page", role="read", home=shop["home"])
    for old, new in (
        ("https://abo.example.org", shop["url"]),
        ("A-17", SHOWCASE_ITEM),
        ("READ_KEY", key),
    ):
        snippet = snippet.replace(old, new)
    (shop["folder"] / "product.html").write_text(snippet)
    page.goto(f"{shop['site']}/product.html")
    expect(page.locator("li")).to_have_count(6)
