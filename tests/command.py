"""Run the `nitless` command as a user would."""

import json
import os
import subprocess
import sys

NITLESS = [sys.executable, "-m", "nitless"]


def nitless(*args, cwd=None, env=None):
    command = [*NITLESS, *map(str, args)]
    result = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    assert "Internal error" not in result.stderr + result.stdout, result.stderr
    return result


def review_json(*args, status=0, cwd=None, env=None):
    result = nitless("review", *args, "--format", "json", cwd=cwd, env=env)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def titles(findings):
    return [finding["title"] for finding in findings]
