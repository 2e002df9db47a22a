import pytest

from nitless.agent.protected_files import protected_changes


@pytest.mark.parametrize(
    "path",
    [
        *(".github/workflows/ci.yml", ".github/actions/build/action.yml", ".gitea/workflows/a.yaml", ".gitlab-ci.yml"),
        *(
            ".forgejo/workflows/a.yml",
            "bitbucket-pipelines.yml",
            ".circleci/config.yml",
            "Jenkinsfile",
            ".NITLESS.toml",
        ),
    ],
)
def test_adding_or_removing_what_ci_runs_is_noticed(work, path):
    before, after = work.commit({"app.py": ""}), work.commit({path: "run\n"})
    assert path.startswith(protected_changes(work.repo, after, [before]).paths)
    assert path.startswith(protected_changes(work.repo, before, [after]).paths)
    assert protected_changes(work.repo, after, [before, after]) is None


def test_other_files_are_not(work):
    before = work.commit({".github/workflows/ci.yml": "run\n"})
    after = work.commit({".github/ISSUE_TEMPLATE.md": "", "docs/workflows/a.yml": "", "ci.py": "", ".gitignore": ""})
    assert protected_changes(work.repo, after, [before]) is None


def test_a_link_is_no_way_round(work):
    (work.path / ".nitless.toml").symlink_to("settings.toml")
    before = work.commit({"settings.toml": ""})
    (work.path / ".github").symlink_to("elsewhere")
    after = work.commit({"settings.toml": "checks = []\n", "elsewhere/workflows/ci.yml": ""})
    assert protected_changes(work.repo, after, [before]).paths == (".github", "settings.toml")
