"""Run a workflow that uses the Action under act, a local Actions runner, on this host and without Docker."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.programs import conda_prefix
from tests.repos import WorkTree

ROOT = Path(__file__).parent.parent
# act fetches every action before the first step, even one that it then skips.
UNUSED_ACTION = "runs: {using: composite, steps: [{shell: bash, run: exit 1}]}\n"


class Act:
    """`home` holds what a self-hosted runner keeps between jobs."""

    def __init__(self, home, github, model, setup_python=None):
        self.home, self.github, self.model = home, github, model
        self.setup_python = setup_python or home / "setup-python"
        self.action = home / "action"
        WorkTree.create(home / "checkout").commit({"unrelated.txt": "The Action needs no checkout.\n"})
        (home / "setup-python").mkdir()
        (home / "setup-python/action.yml").write_text(UNUSED_ACTION)
        self.download()

    def download(self):
        """A runner takes a fresh copy of an action for each job."""
        shutil.rmtree(self.action, ignore_errors=True)
        for name in ("scripts", "requirements", "src"):
            shutil.copytree(ROOT / name, self.action / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "action.yml", self.action)

    def run(self, workflow, repo, event, env=None, payload=None):
        """Runs the text of a workflow, by default on the fake GitHub's last event of that name. Gives act's result."""
        home, name = self.home, event.removesuffix("_target")
        payload = payload or next(e.payload for e in reversed(self.github.events) if e.name == name)
        (home / "event.json").write_text(json.dumps(payload))
        (home / "workflow.yml").write_text(workflow)
        [nested] = re.findall(r"uses: (\S+)", (ROOT / "action.yml").read_text())
        variables = self.model.env() | {"NITLESS_VERIFY": "false", "GITHUB_REPOSITORY": repo.name}
        variables |= {"GITHUB_SERVER_URL": self.github.url, "GITHUB_API_URL": f"{self.github.url}/api/v3"}
        variables |= {"GITHUB_GRAPHQL_URL": f"{self.github.url}/api/graphql"} | (env or {})
        actions = {"OWNER/nitless@main": self.action, nested: self.setup_python}
        options = [f"--local-repository={name}={path}" for name, path in actions.items()]
        return run_act(home, event, {"GITHUB_TOKEN": self.github.tokens["actions"]}, variables, options)


def run_act(home, event, secrets, variables, options=()):
    """Runs `workflow.yml` on `event.json`, in the folder `checkout`. All are in `home`."""
    command = [
        *(conda_prefix("act") / "bin/act", event, "--platform=ubuntu-latest=-self-hosted", "--no-cache-server"),
        *(f"--workflows={home}/workflow.yml", f"--eventpath={home}/event.json", "--action-offline-mode", *options),
        *(f"--secret={name}={value}" for name, value in secrets.items()),
        *(f"--env={name}={value}" for name, value in variables.items()),
    ]
    own = {"XDG_CACHE_HOME": str(home / "cache"), "ACT_DISABLE_VERSION_CHECK": "1", "DOCKER_HOST": "unix:///none"}
    return subprocess.run(
        command, cwd=home / "checkout", env=os.environ | own, capture_output=True, text=True, timeout=600
    )
