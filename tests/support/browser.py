"""Opening a work directory's report in a real browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 720}


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("neither chromium nor google-chrome is installed")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program) as browser:
        yield browser


def past_a_phones_edge(page):
    page.set_viewport_size(PHONE)
    too_far = "all => all.filter(each => each.getBoundingClientRect().right > 391).map(each => each.outerHTML)"
    return page.eval_on_selector_all("body *", too_far)


@contextmanager
def opened(recipe):
    """Alone in a folder, as if mailed. It must log nothing, ask for nothing but itself, and fit a phone."""
    mailed = shutil.copyfile(recipe.work / "exp/report/index.html", recipe.work.parent / "mailed.html")
    with chromium() as browser:
        # The page's own policy would hide a lapse in escaping.
        page, heard, requests = browser.new_page(bypass_csp=True, offline=True, viewport=LAPTOP), [], []
        page.on("console", heard.append)
        page.on("pageerror", heard.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(mailed.as_uri())
        yield page
        links = page.eval_on_selector_all("nav a", "all => all.map(each => each.hash.slice(1))")
        assert links == page.eval_on_selector_all("h2", "all => all.map(each => each.id)")
        assert past_a_phones_edge(page) == []
    assert not heard and [url for url in requests if not url.startswith("data:")] == [mailed.as_uri()]


def first_screen(page):
    """The text of all that a laptop shows without scrolling."""
    shown = "all => all.filter(each => each.getBoundingClientRect().bottom <= innerHeight).map(each => each.innerText)"
    return " ".join(" ".join(page.eval_on_selector_all("body > p, .cards, nav", shown)).split())
