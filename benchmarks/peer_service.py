"""Send PR-Agent's Gitea server the burst that `benchmarks.service burst` sends to nitless. All on loopback.

    python -m benchmarks.peer_service VENV CLONE [COUNT]

VENV has `pr-agent[gitea]` installed. It runs with its own gunicorn settings, and only `/review` for each change.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import httpx2

from benchmarks.review_speed import PEER_REPLY
from benchmarks.service import (
    cpu_seconds,
    real_changes,
    recorded_deliveries,
    report,
    send_at_once,
    stage,
)
from tests.programs import free_port
from tests.running_service import SECRET
from tests.sites import eventually


def peer_environment(venv: Path, gitea, model, home: Path) -> dict[str, str]:
    [tokenizers] = venv.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    offline |= {"TIKTOKEN_CACHE_DIR": str(tokenizers), "HF_HUB_OFFLINE": "1", "OTEL_SDK_DISABLED": "true"}
    return offline | {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "OPENAI__API_BASE": model.env()["NITLESS_BASE_URL"],
        "OPENAI__KEY": "unused",
        "CONFIG__GIT_PROVIDER": "gitea",
        "GITEA__URL": gitea.url,
        "GITEA__PERSONAL_ACCESS_TOKEN": gitea.env()["GITEA_TOKEN"],
        "GITEA__WEBHOOK_SECRET": SECRET,
        "GITEA__PR_COMMANDS": '["/review"]',
    }


def is_up(url: str) -> bool:
    try:
        return bool(httpx2.get(url, trust_env=False).status_code)
    except httpx2.TransportError:
        return False


def cpu_with_workers(pid: int) -> float:
    workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(cpu_seconds, [pid, *workers]))


def wait_until_done(peer: int, gitea: int) -> None:
    while True:
        before = cpu_with_workers(peer) + cpu_seconds(gitea)
        time.sleep(3)
        if cpu_with_workers(peer) + cpu_seconds(gitea) - before < 0.1:
            return


def main(venv: Path, clone: Path, count: int) -> None:
    with stage() as (gitea, model, _, work):
        model.always(PEER_REPLY)
        model.key = model.models = None
        deliveries = recorded_deliveries(gitea, work, real_changes(work, clone, count))
        comments = f"/repos/{json.loads(deliveries[0][1])['repository']['full_name']}/issues/comments"
        address, env = f"127.0.0.1:{free_port()}", peer_environment(venv, gitea, model, work.path.parent)
        command = [venv / "bin/gunicorn", "-k", "uvicorn.workers.UvicornWorker", "--bind", address]
        command += ["-c", "python:pr_agent.servers.gunicorn_config", "pr_agent.servers.gitea_app:app"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=env, cwd=work.path.parent, **quiet) as peer:
            try:
                eventually(lambda: is_up(f"http://{address}"), 300)
                wait_until_done(peer.pid, gitea.pid)
                start, its, giteas = time.time(), cpu_with_workers(peer.pid), cpu_seconds(gitea.pid)
                answers = asyncio.run(send_at_once(f"http://{address}/api/v1/gitea_webhooks", deliveries))
                wait_until_done(peer.pid, gitea.pid)
                its, giteas = cpu_with_workers(peer.pid) - its, cpu_seconds(gitea.pid) - giteas
                posted = [comment for comment in gitea.listed(comments) if "Reviewer Guide" in comment["body"]]
            finally:
                peer.terminate()
    assert posted, "PR-Agent posted no review."
    seconds = max(datetime.fromisoformat(comment["updated_at"]).timestamp() for comment in posted) - start
    report(f"{len(answers)} at once: median, slowest", f"{statistics.median(answers):.2f} s, {max(answers):.2f} s")
    report("reviews a minute", f"{len(posted) / seconds * 60:.0f} ({len(posted)} in {seconds:.0f} s)")
    report("CPU a review: PR-Agent, Gitea", f"{its / len(posted):.2f} s, {giteas / len(posted):.2f} s")
    report("load average", f"{os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), int(sys.argv[3]) if sys.argv[3:] else 50)
