"""Run `nitless serve` as an operator would, and look at what it logged and stored."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing, suppress

import httpx2
import pytest

from nitless.core.events import Topic
from nitless.store import event_log, reviews
from nitless.store.database import database_url, new_engine
from tests.command import NITLESS
from tests.databases import migrated_sqlite
from tests.fakes.model import finding, findings
from tests.forked import Forked
from tests.programs import PLAIN_HTTP, free_port
from tests.sites import eventually

SECRET = "canary-webhook-secret"
BUG = "share = total / 0"
FINDS_THE_BUG = findings(finding("app.py", 2, BUG, title="Division by zero"), cost=0.01)


class Process:
    """One `serve` or `worker`. Its log outlasts restarts."""

    def __init__(self, folder, env, arguments, is_forked):
        self.env, self.arguments, self.port, self.is_forked = env, arguments, free_port(), is_forked
        self.url, self.log_file = f"http://127.0.0.1:{self.port}", folder / f"log-{self.port}"
        self.http, self.child = httpx2.Client(base_url=self.url, timeout=60, **PLAIN_HTTP), None

    def start(self, wait=True, **settings):
        self.env |= variables(settings)
        arguments, env = [*self.arguments, "--port", str(self.port)], os.environ | self.env
        with self.log_file.open("ab") as log:
            if self.is_forked:
                self.child = Forked(arguments, env, self.log_file)
            else:
                options = {"env": env, "stdout": log, "stderr": log, "start_new_session": True}
                self.child = subprocess.Popen([*NITLESS, *arguments], **options)
        if wait:
            eventually(self.is_up)
        return self

    def is_up(self):
        assert self.child.poll() is None, self.log_file.read_text()
        with suppress(httpx2.TransportError):
            return self.http.get("/healthz").is_success

    def kill(self):
        """With its children, as when the machine loses power."""
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

    def terminate(self):
        self.child.terminate()
        return self.child.wait(60)

    def close(self):
        if self.child and self.child.poll() is None:
            self.kill()
        self.http.close()

    def logged(self, message):
        lines = [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["message"] == message]


class Deployment(Process):
    def __init__(self, folder, env, arguments, is_forked):
        super().__init__(folder, env, arguments, is_forked)
        self.data = folder / "data"
        self.env["NITLESS_DATA_DIR"] = str(self.data)
        self.engine = new_engine(database_url(env.get("NITLESS_DATABASE_URL"), self.data))

    def close(self):
        super().close()
        self.engine.dispose()

    def worker(self, name, **settings):
        """As if on another host: it has its own data folder."""
        env = self.env | variables(settings) | {"NITLESS_DATA_DIR": str(self.data.with_name(name))}
        return Process(self.data.parent, env, ["worker", *self.arguments[1:]], self.is_forked)

    def watch(self, repo, name=None):
        repo.add_hook(f"{self.url}/webhooks/{name or repo.site.kind}", SECRET)
        return repo

    def send(self, headers, body, forge="github"):
        return self.http.post(f"/webhooks/{forge}", headers=headers, content=body)

    def read(self, work, *args, **kwargs):
        with self.engine.connect().execution_options(only_reads=True) as db:
            return work(db, *args, **kwargs)

    def write(self, work, *args, **kwargs):
        with self.engine.begin() as db:
            return work(db, *args, **kwargs)

    def reviews(self, pull):
        """Oldest first."""
        return self.read(reviews.page, reviews.of_pull(pull.ref))[::-1]

    def states(self, pull):
        return [review.state for review in self.reviews(pull)]

    def reasons(self, topic, is_pull=True):
        steps = self.read(event_log.recent_events, Topic(repo=topic.repo.ref, number=topic.number, is_pull=is_pull))
        return [step.decision.reason for step in steps if step.decision and step.decision.reason != "nothing_to_do"]

    def decides(self, topic, reason, times=1, is_pull=True):
        self._until(lambda: self.reasons(topic, is_pull).count(reason) >= times, lambda: self.reasons(topic, is_pull))

    def reaches(self, pull, *states):
        """Waits until the reviews of a pull request are in exactly these states."""
        self._until(lambda: self.states(pull) == list(states), lambda: self.reviews(pull))

    def _until(self, condition, seen):
        try:
            eventually(condition)
        except AssertionError:
            pytest.fail(f"Instead: {seen()}\n{self.log_file.read_text()[-6000:]}")


def variables(settings):
    return {f"NITLESS_{name.upper()}": str(value) for name, value in settings.items()}


def deployment(folder, env, config=None, *, forked=False, **settings):
    """Not yet started. `config` is the text of the operator's file. A `forked` one starts sooner."""
    usual = {"webhook_secret": SECRET, "repositories": "maintainer/*", "push_quiet_seconds": 0, "verify": False}
    arguments = ["serve"]
    if config is not None:
        (folder / "nitless.toml").write_text(config)
        arguments += ["--config", str(folder / "nitless.toml")]
    chosen = {name: value for name, value in (usual | settings).items() if value is not None}
    return Deployment(folder, env | variables(chosen), arguments, forked)


@pytest.fixture
def serve(tmp_path, model):
    """`serve(site, **settings)` gives a running deployment. Pass `env` for other variables than the site's usual.

    On SQLite its tables are made already. With `first_start` it has no data folder yet.
    """
    with ExitStack() as stack:

        def start(site, env=None, config=None, first_start=False, **settings):
            made = deployment(tmp_path, (env or site.env()) | model.env(), config, forked=True, **settings)
            if not first_start and "NITLESS_DATABASE_URL" not in made.env:
                migrated_sqlite(made.data)
            return stack.enter_context(closing(made)).start()

        yield start


def hosted(site, work):
    work.commit({"app.py": "total = 1\n"})
    return site.create_repo(work)


def open_bug(repo, branch="topic", **options):
    """A pull request in which FINDS_THE_BUG is right."""
    repo.work.git("checkout", "--quiet", "-B", branch, "main")
    repo.work.commit({"app.py": f"total = 1\n{BUG}\n"}, f"Work on {branch}")
    return repo.open_pull(branch, **options)
