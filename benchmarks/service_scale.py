"""Time the service's start, endpoints, sweep and pruning at a usual size and at ten times that. Needs Linux.

It runs against the fake GitHub, on loopback. A figure is CPU time of the nitless process, unless it says "wall".
"""

import statistics
import time

import click
import sqlalchemy as sa

from benchmarks.service import cpu_seconds, stage
from benchmarks.web_data import add_history, repositories
from nitless.core.report import Attempt
from nitless.store import event_log, reviews, spend
from nitless.store.database import migrate
from tests.fakes.github.webhooks import Event
from tests.running_service import SECRET, hosted, open_bug
from tests.sites import eventually

USUAL = {"reviews": 10_000, "calls today": 2000, "repositories": 30, "ACL lines": 1000, "payload kB": 25}
REQUESTS = 200


def settings_file(folder, size):
    """With a table for each repository."""
    lines = (f"team{n}/project{n} => author, maintainer, !stranger\n" for n in range(size["ACL lines"]))
    (folder / "acl").write_text("".join(lines))
    tables = "".join(f'[repository."team{n}/*"]\nmax_cost_usd = 2\n' for n in range(size["repositories"]))
    (folder / "nitless.toml").write_text(f'acl_file = "{folder / "acl"}"\n{tables}')
    return folder / "nitless.toml"


def add_calls_today(db, repos, count):
    attempt = Attempt("review", "example/model", "ok", charged=0.001)
    row = {"made_at": time.time(), "model": attempt.model, "usd": attempt.charged, "is_settled": True, "attempt": b"{}"}
    places = (repos[n % len(repos)] for n in range(count))
    rows = [row | {"id": str(n), "job": str(n), "site": at.site, "repo": at.name} for n, at in enumerate(places)]
    db.execute(spend.charges.insert(), rows)


def fill(db, repos, size):
    migrate(db)
    add_history(db, repos, size["reviews"], days=300)
    add_calls_today(db, repos, size["calls today"])
    if db.dialect.name == "postgresql":
        db.execute(sa.text("SELECT setval('events_id_seq', max(id)) FROM events"))
        db.execute(sa.text("ANALYZE"))


def wall_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def repeated(service, action, done=lambda: True):
    start = cpu_seconds(service.child.pid)
    walls = [wall_ms(action) for _ in range(REQUESTS)]
    eventually(done)
    return f"{(cpu_seconds(service.child.pid) - start) / REQUESTS * 1000:.1f} ms, {statistics.median(walls):.1f} wall"


def all_decided(db):
    latest = sa.select(sa.func.max(event_log.events.c.id)).scalar_subquery()
    return db.scalar(sa.select(sa.exists().where(event_log.decisions.c.event_id == latest)))


def measure(scale, postgres):
    size, figures = {name: usual * scale for name, usual in USUAL.items()}, {}
    with stage(postgres=postgres, fake=True, mode="on_request") as (site, _, service, work):
        repos = repositories(site.url, size["repositories"])
        service.data.mkdir()
        service.write(fill, repos, size)
        service.arguments += ["--config", str(settings_file(service.data.parent, size))]
        open_bug(hosted(site, work), body="words " * (size["payload kB"] * 1000 // 6))
        payload = site.events[-1].payload

        def deliver():
            service.send(*Event("pull_request", payload).signed(SECRET)).raise_for_status()

        figures["start"] = f"{cpu_seconds(service.start().child.pid):.2f} s"
        time.sleep(5 * scale**0.5)  # The first figures for the web app are folded.
        figures["/healthz"] = repeated(service, lambda: service.http.get("/healthz"))
        figures["/metrics"] = repeated(service, lambda: service.http.get("/metrics"))
        figures["a webhook, to its decision"] = repeated(service, deliver, lambda: service.read(all_decided))
        holds = [wall_ms(lambda: service.read(spend.today, repos[0], spend.DailyCaps(1, 1))) for _ in range(20)]
        figures["a look at the daily caps"] = f"{statistics.median(holds):.1f} ms wall"
        service.terminate()

        figures |= sweep(site, service, size)
        figures |= prune(service, deliver)
    return {name: f"{number:,}" for name, number in size.items()} | figures


def sweep(site, service, size):
    """With a token, since an App asks for its failed deliveries instead."""
    for number in range(size["repositories"] - 1):
        site.new_repo(f"quiet{number}", True)
    service.env = {name: value for name, value in service.env.items() if "_APP_" not in name} | site.env("bot-account")
    site.calls.clear()
    start = cpu_seconds(service.start().child.pid)
    eventually(lambda: sum(call.endswith("/issues") for call in site.calls) >= size["repositories"], 300)
    seconds = cpu_seconds(service.child.pid) - start
    service.terminate()
    return {"a sweep": f"{seconds:.2f} s, {len(site.calls)} calls"}


def prune(service, deliver):
    start, walls = cpu_seconds(service.start(retention_days=150, poll_seconds=0).child.pid), []
    old = reviews.reviews.c.created_at < time.time() - 151 * spend.DAY
    while service.read(reviews.latest, old) or not walls:
        walls.append(wall_ms(deliver))
        time.sleep(0.5)
    seconds = cpu_seconds(service.child.pid) - start
    return {"pruning half of the reviews": f"{seconds:.2f} s", "slowest webhook meanwhile": f"{max(walls):.0f} ms wall"}


@click.command(help=__doc__)
@click.option("--postgres", is_flag=True)
def main(postgres):
    usual, tenfold = measure(1, postgres), measure(10, postgres)
    for name in usual:
        print(f"{name:30} {usual[name]:24} {tenfold[name]}")


if __name__ == "__main__":
    main()
