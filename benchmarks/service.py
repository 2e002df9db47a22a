"""Measure `nitless serve` against a real Gitea and a fake model, all on loopback. Needs Linux, for /proc.

python -m benchmarks.service burst [--repo DIR]      idle memory, 50 deliveries at once, reviews a minute
python -m benchmarks.service waiting                 memory while 200 reviews wait on the model
python -m benchmarks.service faults [--postgres]     200 pull requests, with kills and forge errors
"""

import asyncio
import os
import re
import statistics
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
import httpx2

from nitless.store import reviews
from tests.fakes.front import Front, Reply
from tests.fakes.github.site import running_github
from tests.fakes.model import FakeModel, findings
from tests.faults import fault_run, made_up_changes, open_change, push_changes
from tests.gitea import running_gitea
from tests.postgres import running_postgres
from tests.repos import WorkTree
from tests.running_service import FINDS_THE_BUG, SECRET, deployment
from tests.sites import eventually

PRICES = {"input_price": 3, "output_price": 15}
ROOMY = {"daily_cap_usd": 1000, "repository_daily_cap_usd": 1000}


fake_option = click.option("--fake", is_flag=True, help="As an App on the fake GitHub, which needs little CPU.")


@contextmanager
def stage(*, watched=False, postgres=False, fake=False, **settings):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = stack.enter_context(running_github(folder / "github") if fake else running_gitea(watched))
        model = stack.enter_context(FakeModel())
        url = stack.enter_context(running_postgres()).new_database() if postgres else None
        service = deployment(
            folder,
            (site.app_env() if fake else site.env()) | model.env(),
            database_url=url,
            **PRICES,
            **ROOMY,
            **settings,
        )
        yield site, model, stack.enter_context(closing(service)), WorkTree.create(folder / "work")


def real_changes(work, source, count):
    """The latest commits of 8 to 45 changed lines."""
    work.git("fetch", "--quiet", "--update-shallow", source, "HEAD")
    work.git("checkout", "--quiet", "FETCH_HEAD")
    changes = []
    for entry in work.git("log", "--no-merges", "--shortstat", "--format=%x00%P %H", "-n", count * 10).split("\0")[1:]:
        if 8 <= sum(map(int, re.findall(r"(\d+) (?:ins|del)", entry))) <= 45:
            changes.append(tuple(entry.split()[:2]))
    return changes[:count]


def recorded_deliveries(gitea, work, changes):
    """Gitea's own signed webhooks for new pull requests, held back so that they can be sent all at once."""
    recorded, repo = [], push_changes(gitea, work, changes)
    with closing(Front(lambda request: recorded.append(request) or Reply(200))) as recorder:
        repo.add_hook(recorder.url, SECRET)
        for number in range(len(changes)):
            open_change(repo, number)
        eventually(lambda: len(recorded) >= len(changes), 600)
    gitea.reset()
    wait_until_quiet(gitea.pid)
    return [({k: v for k, v in r.headers.items() if k.startswith("x-")}, r.body) for r in recorded]


async def send_at_once(url, deliveries):
    async with httpx2.AsyncClient(timeout=120, trust_env=False, limits=httpx2.Limits(max_connections=None)) as http:

        async def send(headers, body):
            (await http.post(url, headers=headers, content=body)).raise_for_status()
            return time.monotonic() - start

        start = time.monotonic()
        return await asyncio.gather(*(send(*delivery) for delivery in deliveries))


def cpu_seconds(pid):
    """With the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def wait_until_quiet(pid):
    for _ in range(120):
        before = cpu_seconds(pid)
        time.sleep(1)
        if cpu_seconds(pid) - before < 0.05:
            return


def await_reviews(service, count):
    deadline = time.monotonic() + 1800
    while len(ended := service.read(reviews.page, ~reviews.active(), limit=None)) < count:
        assert time.monotonic() < deadline, service.log_file.read_text()[-3000:]
        time.sleep(0.25)
    assert {review.state for review in ended} <= {"complete", "skipped"}, [review.reason for review in ended]
    return ended


def report(name, value):
    print(f"{name:34} {value}", flush=True)


@click.group(help=__doc__)
def main():
    pass


@main.result_callback()
def machine(*_):
    report("load average, cores", f"{os.getloadavg()[0]:.1f}, {os.cpu_count()}")


@main.command()
@click.option("--repo", type=click.Path(exists=True, resolve_path=True), help="Replay its commits as pull requests.")
@click.option("--count", default=50)
@click.option("--postgres", is_flag=True)
def burst(repo, count, postgres):
    with stage(postgres=postgres) as (gitea, model, service, work):
        model.always(findings() if repo else FINDS_THE_BUG)
        changes = real_changes(work, repo, count) if repo else made_up_changes(work, count)
        deliveries = recorded_deliveries(gitea, work, changes)
        pid = service.start().child.pid
        time.sleep(3)
        idle = cpu_seconds(pid)
        time.sleep(10)
        report("idle memory, CPU", f"{megabytes(pid)} MB, {(cpu_seconds(pid) - idle) / 10:.1%}")
        report("load average before the burst", f"{os.getloadavg()[0]:.1f}")

        start, ours, theirs = time.time(), cpu_seconds(pid), cpu_seconds(gitea.pid)
        answers = asyncio.run(send_at_once(f"{service.url}/webhooks/gitea", deliveries))
        report(f"{len(answers)} at once: median, slowest", f"{statistics.median(answers):.2f} s, {max(answers):.2f} s")
        ended = await_reviews(service, len(changes))
        seconds = max(review.finished_at for review in ended) - start
        ours, theirs = (cpu_seconds(pid) - ours) / len(ended), (cpu_seconds(gitea.pid) - theirs) / len(ended)
        report("reviews a minute", f"{len(ended) / seconds * 60:.0f} ({len(ended)} in {seconds:.1f} s)")
        report("CPU a review: nitless+git, Gitea", f"{ours:.2f} s, {theirs:.2f} s")
        report("peak memory", f"{megabytes(pid, 'VmHWM')} MB")

        paid = len(model.requests)
        asyncio.run(send_at_once(f"{service.url}/webhooks/gitea", deliveries))
        wait_until_quiet(pid)
        again = len(service.read(reviews.page, limit=None)) - len(ended)
        report("all sent again", f"{again} reviews, {len(model.requests) - paid} model calls")


@main.command()
@click.option("--repo", type=click.Path(exists=True, resolve_path=True), help="Replay its commits as pull requests.")
@click.option("--count", default=200)
@fake_option
def waiting(repo, count, fake):
    with stage(fake=fake) as (site, model, service, work):
        answer = threading.Event()
        model.always(lambda _: answer.wait(1800) and findings())
        changes = real_changes(work, repo, count) if repo else made_up_changes(work, count)
        hosted, pid = push_changes(site, work, changes), service.start().child.pid
        service.watch(hosted)
        for number in range(len(changes)):
            open_change(hosted, number)

        def all_wait():
            time.sleep(0.5)
            return len(model.requests) + len(service.read(reviews.page, ~reviews.active())) >= len(changes)

        eventually(all_wait, 1800)
        report("reviews waiting on the model", model.most_at_once)
        report("memory then", f"{megabytes(pid)} MB")
        answer.set()
        await_reviews(service, len(changes))
        report("peak memory, to the last review", f"{megabytes(pid, 'VmHWM')} MB")


@main.command()
@click.option("--count", default=200)
@click.option("--seed", default=1)
@click.option("--postgres", is_flag=True, help="With a second worker.")
@click.option("--kills", default=30, help="At most.")
@fake_option
def faults(count, seed, postgres, kills, fake):
    with ExitStack() as stack:
        setting = stage(watched=True, postgres=postgres, fake=fake, worker_timeout_seconds=6)
        site, model, service, work = stack.enter_context(setting)
        processes = [service.start()]
        if postgres:
            processes.append(stack.enter_context(closing(service.worker("second").start())))
        tally = fault_run(
            site, work, model, processes, pulls=count, seed=seed, pause=(1, 25), kills=kills, seconds=1500
        )
    for name, value in vars(tally).items():
        report(name.replace("_", " "), f"{len(value)} {value or ''}" if isinstance(value, list) else value)
    if tally.lost or tally.doubled or tally.paid_again:
        sys.exit(1)


if __name__ == "__main__":
    main()
