"""Measure and picture the web app, on loopback and with made-up records.

python -m benchmarks.web timings [--postgres] [--scale N]    each page, at N times the usual size
python -m benchmarks.web pictures FOLDER                     every page: empty and full, wide and narrow, light and dark
"""

import os
import re
import statistics
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
import httpx2

from benchmarks import web_data
from nitless.config.settings import Settings
from nitless.git.cache import CachedRepo
from nitless.git.repo import Repo
from nitless.store import overrides, sign_ins, stats
from tests.browser import running_chromium
from tests.fakes.github.site import running_github
from tests.fakes.model import FakeModel
from tests.postgres import running_postgres
from tests.repos import WorkTree
from tests.running_service import deployment

SETTINGS = ("", "/repositories", "/automations", "/automation", "/signing", "/audit")
COMMON = ("/", "/activity", *(f"/settings{page}" for page in SETTINGS))
STEPS = tuple(f"/setup/{step}" for step in ("forge", "model", "repositories", "test", "sign-in"))
QUERIES = ("review=5000&skip=10000&session=500", "state=Failed", "q=refund", "q=%23777", "q=absent")
LOOKS = {
    f"{size}-{scheme}": (width, scheme)
    for size, width in (("wide", 1280), ("narrow", 390))
    for scheme in ("light", "dark")
}


@contextmanager
def filled(count, repo_count, days, *, steps=0, findings=2, postgres=False):
    """The service, the cookies of two operators, and the pages that only it has.

    `maintainer` reads every repository, and `author` only the two quietest.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site, model = stack.enter_context(running_github(folder / "github")), stack.enter_context(FakeModel())
        url = stack.enter_context(running_postgres()).new_database() if postgres else None
        env = site.env("bot-account") | site.hub.browser.env() | model.env()
        settings = {"operators": "maintainer,author", "repositories": "example/*", "daily_cap_usd": 20}
        service = stack.enter_context(closing(deployment(folder, env, database_url=url, **settings))).start()
        repos = web_data.repositories(site.url, repo_count)
        for repo in repos:
            readers = {"author": "read"} if repo in repos[-2:] else {}
            site.hub.add_repo(repo.name, True, {"maintainer": "admin", "bot-account": "write"} | readers)
        work = WorkTree.create(folder / "work")
        base, head = (work.commit({"billing/prices.py": text}) for text in (web_data.PRICES, web_data.NEW_PRICES))
        work.git(
            "push", "--quiet", Repo.create(CachedRepo(service.data, repos[0], Settings()).repo.folder).folder, "main"
        )
        service.write(web_data.add_history, repos, count, days)
        service.write(web_data.add_report, count, repos[0], base, head, findings)
        session = service.write(web_data.add_session, repos[0], work.git("diff", base, head), steps)
        service.write(lambda db: db.execute(stats.folded.delete()))  # These records came in behind its back.
        service.write(stats.aggregate, 365)
        service.write(overrides.put, repos[0], "mode", "on_request")
        if postgres:
            service.write(lambda db: db.exec_driver_sql("ANALYZE"))
        service.idle_mb = resident_mb(service)
        cookies = {login: _signed_in(service, site, login) for login in ("maintainer", "author")}
        yield service, cookies, (f"/reviews/{count}", f"/sessions/{session}", f"/settings?repo={repos[0].name}")


def _signed_in(service, site, login):
    site.hub.browser.login = login
    service.http.cookies.clear()
    assert service.http.get("/sign-in/github", follow_redirects=True).is_success, service.logged("a page failed")
    return service.http.cookies["nitless"]


@contextmanager
def unset():
    """Likewise, at a first start."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        service = stack.enter_context(closing(deployment(folder, {}, repositories=None, webhook_secret=None))).start()
        cookie, _ = service.write(sign_ins.add, "", "", 3600)
        yield service, {"maintainer": cookie}, ("/welcome", "/reviews/1")


def resident_mb(service):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{service.child.pid}/status").read_text())[1]) / 1024


def cpu_ms(service):
    user, system = Path(f"/proc/{service.child.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


@click.group()
def main():
    pass


@main.command()
@click.option("--postgres", is_flag=True)
@click.option("--scale", default=10, help="For each: 10,000 reviews, 50 repositories, 10 findings and 500 entries.")
def timings(postgres, scale):
    sizes = {"steps": 250 * scale, "findings": 10 * scale, "postgres": postgres}
    with filled(10_000 * scale, 50 * scale, 360, **sizes) as (service, cookies, (review, session, override)):
        rare = httpx2.QueryParams(repo=str(web_data.repositories(service.env["GITHUB_SERVER_URL"], 50 * scale)[-1]))
        lists = ("/?days=90", f"/?{rare}", *COMMON, *(f"/activity?{query}" for query in (rare, *QUERIES)))
        latest = f"{session}/later?after={500 * scale + 15}&state=working"
        pages = {"maintainer": (*lists, override, review, f"{review}/changes", session, latest), "author": lists}
        for login, paths in pages.items():
            print(f"median slowest   first     CPU  (ms, of 20 requests after the first, as {login})")
            service.http.cookies = {"nitless": cookies[login]}
            for path in paths:
                first, used = _fetched(service, path), cpu_ms(service)
                taken = [_fetched(service, path) for _ in range(20)]
                used = (cpu_ms(service) - used) / 20
                print(f"{statistics.median(taken):6.0f} {max(taken):7.0f} {first:7.0f} {used:7.0f}  {path}")
        with running_chromium() as browser:
            taken = [_drawn(browser, cookies["maintainer"], service.url + session) for _ in range(5)]
        print(f"{statistics.median(taken):6.0f} {max(taken):7.0f}  the session loaded and drawn, with an empty cache")
        print(f"{service.idle_mb:.0f} MB resident before the first page, {resident_mb(service):.0f} MB after the last")


def _drawn(browser, cookie, url):
    with browser.new_context() as context:
        context.add_cookies([{"name": "nitless", "value": cookie, "url": url.partition("/sessions")[0]}])
        (page := context.new_page()).goto(url)
        return page.evaluate("new Promise(done => requestAnimationFrame(() => done(performance.now())))")


def _fetched(service, path):
    reply = service.http.get(path)
    assert reply.is_success, service.logged("a page failed")
    return reply.elapsed.total_seconds() * 1000


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--only", default="", help="A pattern for the names of the pictures.")
def pictures(folder, only):
    def take(page, url, name):
        if re.search(only, name):
            assert page.goto(url).status < 500, url
            page.get_by_text("Reading the diff").wait_for(state="hidden")
            page.evaluate("scrollTo(0, 0)")
            page.screenshot(path=folder / f"{name}.png", full_page=True)
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                print(f"{name} is wider than the window")

    for label, stage in (("empty", unset()), ("full", filled(1500, 6, 32))):
        with stage as (service, cookies, own), running_chromium() as browser:
            for look, (width, scheme) in LOOKS.items():
                with browser.new_context(viewport={"width": width, "height": 860}, color_scheme=scheme) as context:
                    context.add_cookies([{"name": "nitless", "value": cookies["maintainer"], "url": service.url}])
                    page = context.new_page()
                    for path in (*COMMON, *STEPS, "/sign-in", *own):
                        words = re.findall(r"[a-z]+", path)[:3] or ["overview"]
                        take(page, service.url + path, "-".join((label, *words, look)))


if __name__ == "__main__":
    main()
