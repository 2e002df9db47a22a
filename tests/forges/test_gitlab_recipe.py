"""The GitLab recipe under gitlab-ci-local, whose shell executor runs a job on this host."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.command import nitless
from tests.fakes.model import findings
from tests.programs import conda_prefix
from tests.pull_stories import DIVISION, open_pull, ours
from tests.repos import WorkTree

ROOT = Path(__file__).parents[2]
DEFAULTS = "default:\n  tags: [own-runner]\n  before_script: [exit 1]\n"


@pytest.mark.opt_in
@pytest.mark.timeout(900)
def test_the_job_installs_a_private_copy_and_posts_a_review(gitlab, work, model, tmp_path):
    copy = WorkTree.create(tmp_path / "copy")
    shutil.copytree(ROOT / "src", copy.path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    copy.commit({name: (ROOT / name).read_text() for name in ("pyproject.toml", "README.md", "LICENSE")})
    source = gitlab.create_repo(copy, private=True)
    pr = open_pull(gitlab, work)
    work.git("config", "remote.origin.url", pr.repo.clone_url)
    work.write({".gitlab-ci.yml": DEFAULTS})
    nitless("init", "--action", f"{source.name}@main", cwd=work.path, env={"GITLAB_URL": gitlab.url})
    model.will(findings(DIVISION))
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "python"], check=True)
    variables = model.env() | {
        "NITLESS_VERIFY": "false",
        "HOME": tmp_path,  # A ~/.bashrc could put another pip first.
        "PIP_REQUIRE_VIRTUALENV": "true",
        "GITLAB_CI": "true",
        "CI_PIPELINE_SOURCE": "merge_request_event",
        "CI_SERVER_URL": gitlab.url,
        "CI_MERGE_REQUEST_PROJECT_PATH": pr.repo.name,
        "CI_MERGE_REQUEST_IID": pr.number,
        "GITLAB_TOKEN": gitlab.tokens["bot"],
        "READ_NITLESS_TOKEN": gitlab.tokens["author"],
    }
    command = ["npx", "--yes", "gitlab-ci-local@4.75.1", "--force-shell-executor", "--home", tmp_path]
    command += [f"--variable={name}={value}" for name, value in variables.items()]
    path = f"{tmp_path}/python/bin:{conda_prefix('nodejs=22')}/bin:{conda_prefix('rsync')}/bin:{os.environ['PATH']}"

    result = subprocess.run(command, cwd=work.path, env=os.environ | {"PATH": path}, capture_output=True, text=True)

    assert (result.returncode, len(ours(pr))) == (0, 1), result.stdout + result.stderr
    assert gitlab.tokens["author"] not in result.stdout + result.stderr
    [entry] = json.loads((work.path / "gl-code-quality-report.json").read_text())
    assert entry["location"]["path"] == "stats.py"
    expanded = yaml.safe_load((work.path / ".gitlab-ci-local/expanded-gitlab-ci.yml").read_text())
    assert expanded["nitless"]["tags"] == ["own-runner"]
