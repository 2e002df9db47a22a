"""Run the `nitless` command as a user would."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.forked import Forked

NITLESS = [sys.executable, "-m", "nitless"]
_USUAL_ENV = dict(os.environ)


def nitless(*args, cwd=None, env=None, forked=True):
    """Pass `forked=False` where Python's own start or exit matters, or each run needs its own hash seed."""
    arguments, env = [*map(str, args)], os.environ | (env or {})
    if forked and _can_fork(env):
        result = _run_forked(arguments, cwd, env)
    else:
        result = subprocess.run([*NITLESS, *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    assert "Internal error" not in result.stderr + result.stdout, result.stderr
    return result


def _can_fork(env):
    """Python reads some variables only as it starts, and `multiprocessing` can lose an exit status between threads."""
    changed = {name for name, _ in env.items() ^ _USUAL_ENV.items()}
    needs_new_python = any(name.startswith(("PYTHON", "LC_", "LANG", "TZ")) for name in changed)
    return not needs_new_python and threading.current_thread() is threading.main_thread()


def _run_forked(arguments, cwd, env):
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        child = Forked(arguments, env, stdout, stderr, cwd)
        try:
            status = child.wait()
        finally:
            child.terminate()
        return subprocess.CompletedProcess(arguments, status, stdout.read_text(), stderr.read_text())


def review_json(*args, status=0, **options):
    result = nitless("review", *args, "--format", "json", **options)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def titles(findings):
    return [finding["title"] for finding in findings]
