from tests.agent.conftest import open_bench
from tests.sessions import project


async def test_the_agent_is_told_the_repositorys_rules(github, work, agent, model, tmp_path):
    rule = '[[rules]]\nname = "tenant"\ntext = "Filter by tenant."\npaths = ["db/**"]\n'
    repo = project(github, work, {".nitless.toml": rule, "api/.nitless.toml": rule, "CLAUDE.md": "claude-text"})
    agent.will("Done.")

    async with open_bench(github, repo, model, tmp_path) as bench:
        await bench.turn()

    for text in ("tenant, for db/**: Filter by tenant.", "tenant, for db/** in api/:", "claude-text"):
        assert text in agent.requests[0].text
