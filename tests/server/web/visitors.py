"""A person at the web app, without a browser: signed in through the fake GitHub, and filling in real forms."""

import re
from html import unescape
from html.parser import HTMLParser

import httpx2

from nitless.server.web.app import PAGES
from tests.programs import PLAIN_HTTP


class Visitor(httpx2.Client):
    def __init__(self, service):
        super().__init__(base_url=service.url, follow_redirects=True, timeout=60, **PLAIN_HTTP)

    def sign_in(self, github, login):
        github.hub.browser.login = login
        assert self.get("/sign-in/github").url.path == "/"
        return self

    def words(self, path):
        return words_of(self.get(path))

    def send_form(self, path, **fields):
        return self.post(path, data={"_key": self.form("/", "/sign-out")["_key"], **fields})

    def form(self, page, action):
        """What a browser would send if nothing were touched."""
        (reader := _Forms()).feed(self.get(page).text)
        return next(fields for target, fields in reader.forms if target.startswith(action))

    def override(self, page, **values):
        """None goes back to inheriting."""
        form = self.form(page, "/settings?")
        for name, value in values.items():
            form |= {name: value or "", f"{name}.set": "" if value is None else "on", f"{name}.preset": "no"}
        return self.post(page, data=form)


def words_of(reply):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


def routes(audience, **names):
    """Each as a method and a path."""
    names = {"id": 1, "number": 1, "step": "forge", "forge": "github"} | names
    return [line.format(**names).split() for line in PAGES[audience]]


def with_sign_in(github):
    return github.env("bot-account") | github.hub.browser.env()


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms, self._open = [], None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.forms.append((given.get("action", ""), {}))
        elif tag == "input" and "name" in given:
            if given.get("type") not in ("checkbox", "radio") or "checked" in given:
                self.forms[-1][1][given["name"]] = given.get("value", "on" * ("checked" in given))
        elif tag in ("textarea", "select"):
            self._open = tag, given["name"]
        elif tag == "option" and "selected" in given:
            self.forms[-1][1][self._open[1]] = given["value"]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.forms[-1][1][self._open[1]] = data.replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self._open = None
