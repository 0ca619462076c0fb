"""What the browser tests do on the search page."""

import contextlib
import json
import subprocess

from elasticsearch_server import free_port
from helpers import http, need


def order(page):
    page.locator(".hits li").first.wait_for()
    return page.locator(".hits li").evaluate_all("items => items.map(item => item.dataset.id)")


def changing(page, action):
    """Do something, and wait for the results that it brings."""
    before = page.locator("#results").element_handle()
    action()
    page.wait_for_function("old => !old.isConnected", arg=before)


def spot(page, x, y):
    box = page.locator("#stage").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def click(page, x, y):
    changing(page, lambda: page.mouse.click(*spot(page, x, y)))


def drag(page, start, end):
    page.mouse.move(*spot(page, *start))
    page.mouse.down()
    page.mouse.move(*spot(page, *end))
    changing(page, page.mouse.up)


def id_of(url, words):
    return http(f"{url}/index.json?words={words}").json["images"][0]["id"]


def touch(page, *points):
    """A real finger through these points of the screen."""
    session = page.context.new_cdp_session(page)
    for number, (x, y) in enumerate(points):
        kind = "touchMove" if number else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    # A finger that lifts at speed starts a fling, and the next tap would only stop that.
    page.wait_for_timeout(150 * (len(points) > 1))
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@contextlib.contextmanager
def firefox():
    """Yields a function that makes WebDriver's calls."""
    need("geckodriver")
    # Every request beyond loopback goes to a port where nothing listens.
    nowhere = {
        "proxyType": "manual",
        **dict.fromkeys(("httpProxy", "sslProxy"), f"127.0.0.1:{free_port()}"),
    }
    options = {
        "proxy": nowhere,
        "moz:firefoxOptions": {"binary": need("firefox-esr"), "args": ["-headless"]},
    }
    url = f"http://127.0.0.1:{(port := free_port())}/session"

    def post(path, **body):
        answer = http(
            url + path, data=json.dumps(body).encode(), headers={"Content-Type": "application/json"}
        )
        assert answer.status == 200, answer.body
        return answer.json["value"]

    with subprocess.Popen(["geckodriver", "--port", str(port)], stdout=subprocess.PIPE) as driver:
        try:
            driver.stdout.readline()
            session = post("", capabilities={"alwaysMatch": options})["sessionId"]
            try:
                yield lambda path, **body: post(f"/{session}/{path}", **body)
            finally:
                http(f"{url}/{session}", "DELETE")
        finally:
            driver.terminate()
