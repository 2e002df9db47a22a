"""Take jobs from a real Gitea as its runner does, and run them under act, on which that runner is built.

So the workflow, the event, the secrets and the token are Gitea's own. A virtual environment replaces the container.
"""

import base64
import json
import os
import re
import subprocess
import sys

import httpx2

from tests.act import run_act
from tests.repos import WorkTree
from tests.sites import eventually


class GiteaRunner:
    def __init__(self, home, repo):
        self.home, self.repo, self._url = home, repo, f"{repo.site.url}/api/actions/runner.v1.RunnerService"
        WorkTree.create(home / "checkout").commit({"unrelated.txt": "The workflows need no checkout.\n"})
        subprocess.run([sys.executable, "-m", "venv", home / "python"], check=True)
        token = repo.site.api("maintainer", "POST", f"{repo.path}/actions/runners/registration-token")["token"]
        self._headers = {}
        runner = self._call("Register", {"name": "act", "token": token, "labels": ["ubuntu-latest"]})["runner"]
        self._headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def run(self, count, env):
        """Runs that many jobs, and gives act's result by the job's name. `env` has more variables for each name."""
        tasks = [eventually(lambda: self._call("FetchTask", {}).get("task")) for _ in range(count)]
        return {task["context"]["job"]: self._run(task, env.get(task["context"]["job"], {})) for task in tasks}

    def _run(self, task, env):
        home, context = self.home, task["context"]
        (home / "event.json").write_text(json.dumps(context["event"]))
        (home / "workflow.yml").write_text(
            re.sub(r" *container:.*\n", "", base64.b64decode(task["workflowPayload"]).decode())
        )
        variables = env | {"GITEA_ACTIONS": "true", "PATH": f"{home}/python/bin{os.pathsep}{os.environ['PATH']}"}
        variables |= {f"GITHUB_{name.upper()}": context[name] for name in ("server_url", "api_url", "repository")}
        result = run_act(home, context["event_name"], task["secrets"], variables)
        state = {"id": task["id"], "result": "RESULT_FAILURE" if result.returncode else "RESULT_SUCCESS"}
        self._call("UpdateTask", {"state": state})
        return result

    def _call(self, method, body):
        reply = httpx2.post(f"{self._url}/{method}", json=body, headers=self._headers, timeout=120, trust_env=False)
        return reply.raise_for_status().json()
