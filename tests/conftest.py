import os

import pytest
from hypothesis import settings

from tests.repos import WorkTree

pytest_plugins = ["tests.fakes.model", "tests.postgres", "tests.service", "tests.sandboxes"]

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")

OUTSIDE_SETTINGS = ("NITLESS_", "GITHUB_", "GH_", "GITEA_", "GITLAB_", "BITBUCKET_", "OPEN", "ANTHROPIC_", "NO_COLOR")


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


@pytest.fixture(params=["github", "gitea"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip is a failure under CI: {report.longrepr}"
    return report
