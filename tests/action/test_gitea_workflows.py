"""The workflows of `nitless init` as jobs of a real Gitea. Each test installs nitless from a repository there."""

import shutil

import pytest

from tests.act import ROOT
from tests.command import nitless
from tests.gitea import running_gitea
from tests.gitea_runner import GiteaRunner
from tests.pull_stories import BASE, LAST, MEAN, stats
from tests.repos import WorkTree

pytestmark = pytest.mark.opt_in


@pytest.fixture
def repo(work, model, tmp_path):
    """Both workflows are on `main`, which requires both checks, and on `release`, which is one commit ahead."""
    with running_gitea(actions=True) as site:
        copy = WorkTree.create(tmp_path / "copy")
        shutil.copytree(ROOT / "src", copy.path / "src", ignore=shutil.ignore_patterns("__pycache__"))
        copy.commit({name: (ROOT / name).read_text() for name in ("pyproject.toml", "README.md", "LICENSE")})
        source = f"{site.create_repo(copy, private=False).clone_url}@main"
        work.git("remote", "add", "origin", f"{site.url}/maintainer/demo2.git")
        assert nitless("init", "--action", source, cwd=work.path, env={"GITEA_URL": site.url}).returncode == 0
        work.commit(BASE | {".nitless.toml": 'fail_on = "high"'})
        repo = site.create_repo(work)
        site.require_checks(repo, "main", "nitless", "nitless/main")
        add_secret(repo, "OPENROUTER_API_KEY", model.key)
        work.commit({"stats.py": stats(MEAN, LAST)})
        repo.push("release")
        work.commit({"more.py": "value = 1\n"})
        yield repo


def add_secret(repo, name, value):
    repo.site.api("maintainer", "PUT", f"{repo.path}/actions/secrets/{name}", {"data": value})


def states(pr):
    check = pr.site.statuses(pr.repo, pr.head).get("nitless")
    return check and check.state, pr.target_checks()


def test_a_change_of_target_that_starts_no_job_cannot_merge(repo, model, tmp_path):
    runner, env = GiteaRunner(tmp_path / "runner", repo), {"review": model.env()}
    pr = repo.open_pull(base="release")
    review = runner.run(2, env)["review"]
    assert (review.returncode, states(pr)) == (0, ("success", {"release": "success"})), review.stdout + review.stderr

    pr.update(title="A change [skip ci]")
    pr.update(base="main")
    assert not repo.site.may_merge(pr)

    pr.update(title="A change")
    runner.run(2, env)
    assert (states(pr)[1], len(model.requests)) == ({"release": "success", "main": "success"}, 2)
    assert repo.site.may_merge(pr)


def test_a_fork_merges_only_once_its_unread_code_is_accepted(repo, model, tmp_path):
    runner = GiteaRunner(tmp_path / "runner", repo)
    pr = repo.open_pull(by="stranger")
    job = runner.run(1, {})["check"]
    assert (job.returncode, states(pr)) == (1, (None, {})), job.stdout + job.stderr
    assert ["Unread code" in comment.body for comment in pr.comments()] == [True]

    add_secret(repo, "NITLESS_TOKEN", repo.site.tokens["bot"])
    pr.update(title="Again")  # A maintainer's edit starts the fork's own job too, which until now awaited approval.
    job = runner.run(2, {})["check"]
    assert (job.returncode, states(pr)) == (1, ("failure", {"main": "failure"})), job.stdout + job.stderr
    assert not repo.site.may_merge(pr)

    pr.comment(f"/nitless:accept {pr.head}")
    pr.update(title="And again")
    job = runner.run(2, {})["check"]
    assert (job.returncode, states(pr)) == (0, ("success", {"main": "success"})), job.stdout + job.stderr
    assert (repo.site.may_merge(pr), model.requests) == (True, [])
