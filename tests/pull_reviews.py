"""Fixtures that review a pull request as a CI job does."""

import pytest

from nitless.config.layers import SettingsLayers
from nitless.config.loader import from_variables
from nitless.config.settings import Settings
from nitless.forges.connect import connect, parse_pull_url
from nitless.net.client import new_client
from nitless.publish.pull_review import PullReview
from nitless.review.runtime import Runtime


@pytest.fixture
async def start(model, tmp_path_factory):
    """A review of a pull request as a CI job starts it: with nothing kept on disk from the last one."""
    async with new_client() as http:

        async def begin(pr, role="bot", full=False, run_checks=False, **settings):
            env = pr.site.env(role) | model.env() | {"NITLESS_DATA_DIR": str(tmp_path_factory.mktemp("data"))}
            layers = SettingsLayers(above=from_variables(Settings, env) | {"verify": False} | settings)
            kind, ref = parse_pull_url(pr.url, env)
            forge = connect(kind, ref.repo.site, env, http)
            runtime = Runtime(layers=layers, env=env, http=http, full=full, run_checks=run_checks)
            return PullReview(forge, await forge.pull(ref), runtime)

        yield begin


@pytest.fixture
def post(start):
    async def run(pr, **options):
        outcome, delivered = await (await start(pr, **options)).run()
        if isinstance(delivered, Exception):
            raise delivered
        return outcome.report

    return run
