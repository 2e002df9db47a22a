import gc
import os
import zlib
from contextlib import suppress

import pytest
from hypothesis import settings

from tests.fakes.bitbucket.cloud import CloudSite
from tests.fakes.bitbucket.datacenter import DataCenterSite
from tests.fakes.gitlab.site import GitLabSite
from tests.programs import memory_folder
from tests.repos import WorkTree

pytest_plugins = [
    "tests.fakes.clouds",
    "tests.fakes.model",
    "tests.postgres",
    "tests.running_service",
    "tests.sessions",
    "tests.sandboxes",
    "tests.pull_reviews",
]

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")

OUTSIDE_SETTINGS = ("NITLESS_", "GITHUB_", "GH_", "GITEA_", "GITLAB_", "BITBUCKET_", "OPEN", "ANTHROPIC_", "NO_COLOR")
OUTSIDE_SETTINGS += ("GEMINI_",)
MORE_FORGES = {"gitlab": GitLabSite, "bitbucket_cloud": CloudSite, "bitbucket_datacenter": DataCenterSite}


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """A developer's keys and settings must not reach a test."""
    for name in list(os.environ):
        if name.startswith(OUTSIDE_SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NITLESS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def work(tmp_path):
    return WorkTree.create(tmp_path / "work")


@pytest.fixture
def github(tmp_path):
    from tests.fakes.github.site import running_github

    with running_github(tmp_path / "github") as site:
        yield site


@pytest.fixture(scope="session")
def gitea_server():
    from tests.gitea import running_gitea

    with running_gitea() as site:
        yield site


@pytest.fixture
def gitea(gitea_server):
    yield gitea_server
    gitea_server.reset()


def _fake(driver):
    def running(tmp_path):
        with driver.running(tmp_path / driver.__name__) as site:
            yield site

    return pytest.fixture(running)


gitlab, bitbucket_cloud, bitbucket_datacenter = map(_fake, MORE_FORGES.values())


@pytest.fixture(params=["github", "gitea", *MORE_FORGES])
def site(request):
    return request.getfixturevalue(request.param)


def pytest_addoption(parser):
    parser.addoption("--every-forge", action="store_true", help="Run each test that takes `site` on all five forges.")


def pytest_configure(config):
    gc.set_threshold(50_000)  # As in the command itself.
    with suppress(AttributeError, OSError):  # Only Linux has it.
        # Children inherit this. A process that wakes then waits its turn, which saves most forced context switches.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    if folder := memory_folder():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", folder)  # Where `tmp_path` goes.
    config.addinivalue_line("markers", "every_forge: `site` is each of the five forges, not only GitHub and Gitea")
    config.addinivalue_line("markers", "any_forge: nothing in it depends on the forge, so it is not repeated on Gitea")
    config.addinivalue_line("markers", "needs(*features): leaves out a `site` that lacks one of these")


def pytest_collection_modifyitems(config, items):
    def runs(test):
        name = test.callspec.params.get("site") if hasattr(test, "callspec") else None
        if name == "gitea" and test.get_closest_marker("any_forge"):
            return config.getoption("every_forge")
        driver = MORE_FORGES.get(name)
        needs = {feature for marker in test.iter_markers("needs") for feature in marker.args}
        is_wanted = config.getoption("every_forge") or test.get_closest_marker("every_forge")
        return driver is None or (is_wanted and not needs & driver.lacks)

    items[:] = filter(runs, items)
    if hasattr(config, "workerinput"):
        # Mix the files, in a fixed order. Otherwise all workers end on the service's tests, and wait at the same time.
        items.sort(key=lambda test: zlib.crc32(test.nodeid.partition("::")[0].encode()))


def pytest_collection_finish():
    gc.freeze()  # Modules and tests last to the end, so the collector need not scan them again.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip is a failure under CI: {report.longrepr}"
    return report
