"""local/review.py as a user starts it, and its page in a real browser."""

import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

from playwright.sync_api import expect

from support.browser import LAPTOP, chromium
from support.driving import ROOT, environment


class Server:
    def __init__(self, process):
        self.process = process
        found = next(filter(None, (re.search(r"open (http\S+)", line) for line in process.stdout)), None)
        assert found, process.stderr.read()
        self.address = found[1]

    def ask(self, path, body=None, method=None, **headers):
        """The status, and the answer."""
        request = urllib.request.Request(
            self.address + path, body and json.dumps(body).encode(), headers, method=method
        )
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, json.load(answer) if "json" in answer.headers["Content-Type"] else answer.read()


@contextmanager
def served(work, command=(sys.executable, ROOT / "local/review.py"), **keywords):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment()}
    with subprocess.Popen([*command, "--work-dir", work], **pipes | keywords) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


@contextmanager
def tabs(server, count=1):
    """They must raise no error, and ask for nothing but the server's own pages."""
    with chromium() as browser:
        pages, errors, requests = [browser.new_page(viewport=LAPTOP) for _ in range(count)], [], []
        for page in pages:
            page.on("pageerror", errors.append)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(server.address)
            expect(page.locator("#cut")).to_be_visible(timeout=30_000)
        yield pages
    assert not errors and all(url.startswith((server.address, "data:")) for url in requests)


def retype(page, text):
    """By the keyboard alone."""
    page.keyboard.press("e")
    expect(page.locator("#text")).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)
    saved(page, "Enter")


def saved(page, key):
    name = page.inner_text("#id")
    page.evaluate("document.getElementById('status').textContent = ''")
    page.keyboard.press(key)
    expect(page.locator("#status")).to_have_text(f"Saved: {name}", timeout=30_000)
