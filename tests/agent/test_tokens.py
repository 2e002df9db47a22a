"""A session's own App token, and `gh` in the sandbox."""

import asyncio
from types import NoneType

import pytest

from nitless.agent.forge_tokens import ForgeTokens
from nitless.config.sessions import SessionSettings
from nitless.core.errors import Forbidden, UsageError
from nitless.core.sessions import SessionNotice, TokenScope
from nitless.forges.connect import connect
from nitless.net.retry import RetryPolicy
from nitless.service.config import load_config
from tests.fakes.model import Say
from tests.programs import conda_prefix
from tests.sessions import APP, shell

READ = 'curl -s -o /dev/null -w "%{{http_code}} " -H "Authorization: token $FORGE_TOKEN" $FORGE_API_URL/repos/{}'


def narrow_tokens(github):
    return [token for token in github.hub.tokens.values() if token.repositories and token.expires > github.hub.now()]


async def test_a_turn_reads_with_a_narrow_token_that_ends_with_it(bench, agent, github, work):
    library, secret = github.create_repo(work), github.create_repo(work)
    bench.forge_env, alive = github.app_env() | github.env("bot-account"), []
    bench.session_settings["token_repositories"] = ("demo2", "elsewhere/demo3")
    reads = "; ".join(READ.format(repo.name) for repo in (bench.repo, library, secret))
    agent.will(shell(f"{reads}; git clone -q {library.clone_url} /tmp/library && echo cloned"))
    agent.will(lambda _: alive.extend(narrow_tokens(github)) or "Done.")
    await bench.turn()
    assert agent.results == ["200 200 403 cloned"]
    [token] = alive
    assert [name.rpartition("/")[2] for name in token.repositories] == ["demo1", "demo2"]
    assert set(token.permissions.values()) == {"read"}
    assert narrow_tokens(github) == []


async def test_an_extra_repository_hides_files_by_its_own_settings(bench, agent, github, work):
    work.commit({"private/a.txt": "canary\n", ".nitless.toml": 'ignore = ["private/"]\n'})
    library = github.create_repo(work)
    bench.forge_env, bench.session_settings["token_repositories"] = github.app_env(), ("demo2",)
    reads = "; ".join(READ.format(library.name + path) for path in ("", "/contents/private/a.txt"))
    agent.will(
        shell(f"{reads}; git clone -q {library.clone_url} /tmp/library; cat /tmp/library/{{app.py,*/*}}"), "Done."
    )
    await bench.turn()
    assert agent.results[0].startswith(f"200 403 {APP}nitless hides this file") and "canary" not in agent.results[0]


async def test_a_token_that_the_forge_refuses_is_replaced_once(bench, agent, github):
    def expire(_):
        narrow_tokens(github)[0].expires = 0
        return shell(f"git fetch -q origin && {READ.format(bench.repo.name)}")

    bench.forge_env = github.app_env()
    agent.will(expire, "Done.")
    await bench.turn()
    assert agent.results == ["200"]


def test_the_apps_key_may_not_lie_where_sessions_work(github, tmp_path):
    with pytest.raises(UsageError, match="Move the key elsewhere"):
        load_config(None, github.app_env() | {"NITLESS_DATA_DIR": str(tmp_path)})
    with pytest.raises(UsageError, match="Move the key elsewhere"):
        load_config(None, github.app_env() | {"NITLESS_SANDBOX_TOOLS": str(tmp_path)})


async def test_if_no_token_can_be_minted_nothing_starts(bench, agent, github):
    bench.forge_env = github.app_env() | github.env("bot-account")
    bench.session_settings["token_permissions"] = {"administration": "read"}
    with pytest.raises(Forbidden, match="Grant the App more"):
        await bench.turn()
    assert agent.requests == []


async def test_a_token_is_renewed_ahead_of_time_and_a_failure_is_told_once_and_retried(bench, github):
    told, waits, wake = [], asyncio.Queue(), asyncio.Queue()

    async def sleep(seconds):
        await waits.put(round(seconds, -1))
        await wake.get()
        github.hub.ahead += seconds + 1

    async def tell(news):
        told.append(news)

    forge = connect("github", github.url, github.app_env(), bench.http, RetryPolicy(now=github.hub.now))
    tokens = ForgeTokens(forge, bench.repo.ref, SessionSettings(), tell, github.hub.now, sleep)
    async with tokens.held():
        first = await tokens.authorize("api")
        github.fail("POST", "/access_tokens$", 403, times=2)
        for expected in (3000, 60, 60):
            assert await waits.get() == expected
            assert await tokens.authorize("api") == first
            wake.put_nowait(None)
        assert await waits.get() == 3000
        second = await tokens.authorize("git")
        assert len(narrow_tokens(github)) == 2

        github.hub.ahead += 61 * 60
        assert await tokens.authorize("git") != second
    assert [type(news) for news in told] == [TokenScope, SessionNotice, TokenScope, TokenScope, NoneType]
    assert narrow_tokens(github) == []


@pytest.mark.parametrize("call", [("POST", "/access_tokens$"), ("DELETE", "/installation/token$")])
async def test_a_stop_while_a_token_is_minted_or_revoked_leaves_none_alive(bench, github, call):
    async def turn():
        async with ForgeTokens(forge, bench.repo.ref, SessionSettings(), asyncio.Queue().put).held():
            pass

    forge = connect("github", github.url, github.app_env(), bench.http)
    with github.pausing(*call) as reached:
        task = asyncio.create_task(turn())
        assert await asyncio.to_thread(reached.wait, 60)
        task.cancel()
        assert not (await asyncio.wait([task], timeout=0.05))[0]
    await asyncio.wait([task])
    assert task.cancelled()
    assert narrow_tokens(github) == []


REFUSED = """
pr create --fill
-R maintainer/demo1 pr new
pr --repo maintainer/demo1 create
repo fork
repo delete --yes
repo transfer
repo archive
release delete v1
workflow disable ci
secret set KEY
secret delete KEY
variable set KEY
variable delete KEY
alias set x 'pr create'
alias import -
auth token
auth status --show-token
auth status -t
api -X PUT repos/maintainer/demo1/pulls/1/merge
api --method=patch repos/maintainer/demo1
api repos/maintainer/demo1 -XDELETE
api repos/maintainer/demo1/forks -f name=x
api repos/maintainer/demo1/transfer
api --hostname other.invalid user
api https://other.invalid/user
""".strip().split("\n")


async def test_the_real_gh_reads_and_the_wrapper_says_what_to_do_instead_of_a_write(bench, agent):
    issue = bench.repo.open_issue("Sharing crashes")
    bench.settings["sandbox_tools"] = (str(conda_prefix("gh")),)
    path = f"repos/{{owner}}/{{repo}}/issues/{issue.number}"
    commands = [
        "; ".join(f"gh {each}" for each in REFUSED),
        f"gh api {path} --jq .title",
        f"gh api {path}/comments -f body=Hi",
    ]
    agent.will(Say(calls=tuple(("shell", {"command": command}) for command in commands)), "Done.")
    await bench.turn()
    refusals, read, write = agent.results
    assert refusals.count("gh: nitless does not allow this. ") == len(REFUSED)
    assert read == "Sharing crashes"
    assert "read-only" in write
    assert issue.comments() == []
