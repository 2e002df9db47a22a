import contextlib
import os

import pytest

from nitless.agent.state import SessionStorage
from nitless.agent.turn import Turn, TurnDeps, start_turn
from nitless.config.layers import SettingsLayers
from nitless.config.loader import from_variables
from nitless.config.sessions import SessionSettings
from nitless.config.settings import Settings
from nitless.core.sessions import Prompt, Session, Speaker
from nitless.forges.connect import connect
from nitless.llm.budget import Budget
from nitless.net.client import new_client
from nitless.review.runtime import Runtime
from nitless.store import session_log, sessions
from nitless.store.database import Store, new_engine
from nitless.store.vault import Vault
from tests.databases import migrated_sqlite
from tests.sessions import project

AUTHOR = Speaker("author")


class Bench:
    """One session with no service around it. Each turn runs as if on a new worker, with an empty cache."""

    def __init__(self, site, repo, store, session, http, folder, model):
        self.site, self.repo, self.store, self.id, self.http = site, repo, store, session.id, http
        self.folder, self.turns, self.forge_env = folder, 0, site.env()
        self.settings, self.session_settings = from_variables(Settings, model.env()), {"self_review": False}
        self.vault = Vault(None, folder)
        self.forge_as = self.signing_key = None

    async def turn(self, text="Go on.", kind="work"):
        """Gives the turn's result, which holds its message and notes."""
        self.turns += 1
        env = {"PATH": os.environ["PATH"], "NITLESS_DATA_DIR": str(self.folder / f"worker-{self.turns}")}
        deps = TurnDeps(
            forge=connect(self.site.kind, self.site.url, self.forge_env, self.http),
            runtime=Runtime(layers=SettingsLayers(self.settings), env=env, http=self.http),
            settings=SessionSettings(**self.session_settings),
            budget=Budget(1000),
            is_trigger_user=_giving(lambda: True),
            signing_key=_giving(lambda: self.signing_key),
            forge_as=_giving(lambda: self.forge_as),
            raise_if_stopped=_giving(lambda: None),
        )
        storage = SessionStorage(self.store, self.vault, await self.store.read(sessions.get, self.id))
        await start_turn(storage, self.turns)
        try:
            async with Turn(deps, storage, Prompt(kind=kind, text=text, speaker=AUTHOR)) as turn:
                await turn.work()
                return await turn.hand_over()
        finally:
            await storage.save()

    async def log(self, kind):
        return [each.entry for each in await self.store.read(session_log.read, self.id) if isinstance(each.entry, kind)]


def _giving(value):
    async def give(*_):
        return value()

    return give


@contextlib.asynccontextmanager
async def open_bench(site, repo, model, folder):
    store = Store(engine := new_engine(migrated_sqlite(folder)))
    new = Session(repo=repo.ref, title="Fix it", started_by=AUTHOR, model="fake-model")
    async with new_client() as http:
        yield Bench(site, repo, store, await store.write(sessions.add, new), http, folder, model)
    engine.dispose()


@pytest.fixture
async def bench(github, work, agent, model, tmp_path):
    repo = project(github, work, {".gitignore": "*.log\n", "old.txt": "old\n"})
    async with open_bench(github, repo, model, tmp_path) as opened:
        yield opened
