"""Open many pull requests while the service is killed and the forge fails, then count what went wrong."""

import base64
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import sqlalchemy as sa

from nitless.store import checkpoints, reviews
from tests.fakes.model import calls
from tests.running_service import BUG, FINDS_THE_BUG
from tests.sites import HostedPull, eventually

STEPS = 2  # A look-up, then the findings.
WRITES = [("POST", r"/reviews$"), ("POST", r"/issues/\d+/comments$"), ("POST", r"/statuses/|/check-runs$")]
READS = [("GET", r"/pulls/\d+$"), ("GET", r"/comments$"), ("POST", r"git-upload-pack$")]


@dataclass
class Tally:
    pulls: int
    kills: int = 0
    forge_errors: int = 0
    model_calls: int = 0
    lost: list = field(default_factory=list)
    doubled: list = field(default_factory=list)
    paid_again: list = field(default_factory=list)


def fault_run(site, work, model, processes, *, pulls, seed, pause, kills, seconds):
    """`processes` are running, the deployment first. The kills end early once nine reviews in ten are done."""
    service, chance, tally = processes[0], random.Random(seed), Tally(pulls)
    saved, answering = {}, threading.Lock()  # By title: how many replies the store is known to have held.

    def answer(seen):
        title, step = re.search(r"Change \d+", seen.text)[0], len(seen.tool_results)
        with answering:
            if step < saved.get(title, 0):
                tally.paid_again.append(title)
        time.sleep(random.Random(f"{seed} {title} {step}").uniform(0, pause[0] * 2))
        return FINDS_THE_BUG if step else calls("read_file", path="app.py")

    def done():
        return len({review.number for review in service.read(reviews.page, ~reviews.active(), limit=None)})

    model.always(answer)
    repo = service.watch(push_changes(site, work, made_up_changes(work, pulls)))
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(1) as author:
        opened = author.submit(lambda: [open_change(repo, number) for number in range(pulls)])
        while done() < pulls * 0.9 and tally.kills < kills:
            for method, path in (chance.choice(WRITES), chance.choice(WRITES), chance.choice(READS)):
                site.fail(method, path, chance.choice([500, 502, None]), after=chance.random() < 0.5)
            time.sleep(chance.uniform(*pause))
            victim = chance.choice(processes)
            victim.kill()
            tally.kills += 1
            with answering:
                saved |= service.read(_replies_saved)
            victim.start(wait=chance.random() < 0.8)  # Sometimes the next kill comes during the start.

    pull_requests = opened.result()

    def is_over():
        return (done() == pulls and not service.read(reviews.page, reviews.active())) or time.monotonic() > deadline

    eventually(is_over, seconds + 1)
    for pr in pull_requests:
        counts = (len(pr.inline()), len(pr.reviews()), len(pr.comments()), service.states(pr).count("complete"))
        if min(counts) < 1 or [check.state for check in pr.checks()] != ["success"]:
            tally.lost.append((pr.number, counts, pr.checks(), service.reasons(pr), service.reviews(pr)))
        if max(counts) > 1:
            tally.doubled.append((pr.number, counts))
    tally.forge_errors = 3 * tally.kills - sum(fault.times for fault in site.fail.__self__.faults)
    tally.model_calls = len(model.requests)
    return tally


def made_up_changes(work, count):
    """Pairs of base and head."""
    base, changes = work.commit({"app.py": "total = 1\n"}), []
    work.commit({"app.py": f"total = 1\n{BUG}\n"})
    for number in range(count):
        changes.append((base, work.git("commit-tree", "-p", base, "-m", f"Change {number}", "HEAD^{tree}")))
    work.git("checkout", "--quiet", "--detach", base)
    return changes


def push_changes(site, work, changes):
    """A new repository with a branch for each head and each base, all in one push."""
    repo = site.create_repo(work)
    repo.bases = [base for base, _ in changes]
    refspecs = {f"{base}:refs/heads/base-{base}" for base in repo.bases}
    refspecs |= {f"{head}:refs/heads/topic{number}" for number, (_, head) in enumerate(changes)}
    login = base64.b64encode(f"author:{site.tokens['author']}".encode()).decode()
    work.git("-c", f"http.extraHeader=Authorization: Basic {login}", "push", "--quiet", repo.clone_url, *refspecs)
    return repo


def open_change(repo, number):
    details = {"head": f"topic{number}", "base": f"base-{repo.bases[number]}", "title": f"Change {number}", "body": ""}
    return HostedPull(repo, repo.site.create_pull(repo, "author", details, False))


def _replies_saved(db):
    jobs = db.scalars(
        sa.select(checkpoints.saved_work.c.job).where(checkpoints.saved_work.c.name.startswith("reply"))
    ).all()
    return {
        review.title: jobs.count(review.key) if review.is_active else STEPS for review in reviews.page(db, limit=None)
    }
