import time

import pytest

from nitless.forges.connect import connect
from nitless.net.client import new_client
from nitless.net.retry import RetryPolicy
from tests.pull_reviews import post, start  # noqa: F401

THREADED = ["gitlab", "bitbucket_cloud", "bitbucket_datacenter"]
on_threaded = [pytest.mark.every_forge, pytest.mark.parametrize("site", THREADED, indirect=True)]

BEFORE = "".join(f"line {number}\n" for number in range(1, 41))
# Two hunks, on lines 2-8 and 27-33.
AFTER = BEFORE.replace("line 5\n", "changed 5\n").replace("line 30\n", "changed 30\n")


class Clock:
    """Waiting takes no time, and is noted."""

    def __init__(self):
        self.waits, self.ahead = [], 0

    async def sleep(self, seconds):
        self.waits.append(seconds)

    def now(self):
        return time.time() + self.ahead


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def retry_policy(clock):
    return RetryPolicy(sleep=clock.sleep, now=clock.now)


@pytest.fixture
async def http():
    async with new_client() as client:
        yield client


@pytest.fixture
def forge_on(http, retry_policy):
    return lambda site, role="bot", env=None: connect(site.kind, site.url, env or site.env(role), http, retry_policy)


@pytest.fixture
def forge(site, forge_on):
    return forge_on(site)


@pytest.fixture
def pull_on(work):
    def open_pull(site, private=True, **options):
        work.commit({"app.py": BEFORE, "gone.py": "one\ntwo\n"})
        repo = site.create_repo(work, private)
        work.commit({"app.py": AFTER, "gone.py": None, "my dir/naïve.py": "new\n"})
        return repo.open_pull(**options)

    return open_pull


@pytest.fixture
def pr(site, pull_on):
    return pull_on(site)
