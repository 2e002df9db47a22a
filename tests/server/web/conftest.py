from contextlib import ExitStack, closing

import pytest

from tests.browser import running_chromium
from tests.running_service import deployment
from tests.server.web.visitors import Visitor


@pytest.fixture
def visitor(github):
    """`visitor(service, login)` is signed in. With no login they are a passer-by."""
    with ExitStack() as stack:

        def come(service, login=None):
            person = stack.enter_context(closing(Visitor(service)))
            return person.sign_in(github, login) if login else person

        yield come


@pytest.fixture(scope="module")
def chromium():
    """Playwright holds the thread's event loop while it runs, so a module that uses it can have no async test."""
    with running_chromium() as browser:
        yield browser


@pytest.fixture
def window(chromium):
    """`window(service)` is a new profile. No page of ours may break its policy, open a dialog or call elsewhere."""
    mishaps = []
    with ExitStack() as stack:

        def open_window(service):
            def note(text):
                if page.url.startswith(service.url):
                    mishaps.append(text)

            def watch(request):
                is_ours = request.url.startswith(service.url) and not request.url.endswith("/planted")
                if not (is_ours or request.is_navigation_request()):
                    note(request.url)

            page = stack.enter_context(chromium.new_context(base_url=service.url, reduced_motion="reduce")).new_page()
            page.set_default_timeout(60_000)
            page.route("**/assets/**", lambda route: route.abort())  # Gitea's forms work without its scripts.
            page.on("request", watch)
            page.on("console", lambda message: "Content Security Policy" in message.text and note(message.text))
            page.on("pageerror", lambda error: note(error.message))
            page.on("dialog", lambda dialog: (note(dialog.message), dialog.dismiss()))
            return page

        yield open_window
    assert mishaps == []


@pytest.fixture
def unstarted(tmp_path):
    with ExitStack() as stack:
        yield lambda env, **settings: stack.enter_context(closing(deployment(tmp_path, env, **settings)))
