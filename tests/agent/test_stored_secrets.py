import msgspec
import sqlalchemy as sa

from nitless.agent.state import SessionStorage
from nitless.llm.messages import Message, ToolCall
from nitless.store import session_log, session_work, sessions
from tests.made_up_secrets import github_token
from tests.sessions import shell

TOKEN = github_token()


async def test_a_sessions_transcript_log_and_diff_are_stored_masked(bench, agent):
    agent.will(shell(f"echo {TOKEN} | tee token.txt"), f"It is {TOKEN}.")
    await bench.turn(f"Save {TOKEN}.")

    tables = (session_log.entries, session_work.memories)
    stored = await bench.store.read(lambda db: [tuple(row) for table in tables for row in db.execute(sa.select(table))])
    assert "+[secret]" in await bench.store.read(session_work.diff_of, bench.id)
    assert TOKEN not in str(stored) and TOKEN not in agent.results[0]


async def test_unpushed_work_is_stored_encrypted_and_comes_back_whole(bench, agent):
    agent.will(shell(f"echo {TOKEN} > token.txt"), "Saved.", shell("rev token.txt"), "Read.")
    await bench.turn()
    stored = await bench.store.read(lambda db: db.scalar(sa.select(session_work.chunks.c.data)))
    assert b"git bundle" not in stored
    await bench.turn()
    assert agent.results[-1] == TOKEN[::-1]


async def test_work_is_encrypted_for_a_secret_that_its_diff_does_not_show(bench, agent):
    async def is_readable_after(*commands):
        agent.will(*map(shell, commands), "Done.")
        await bench.turn()
        return b"git bundle" in await bench.store.read(lambda db: db.scalar(sa.select(session_work.chunks.c.data)))

    assert await is_readable_after("echo DB=hunter2 >a")
    assert not await is_readable_after("echo 1 >b", "mv a .env")
    assert await is_readable_after("rm .env")
    assert not await is_readable_after(f"echo {TOKEN} >t; git add t; git commit -qm Add; git rm -q t")


async def test_a_tool_call_that_has_yet_to_run_is_stored_encrypted_and_comes_back_whole(bench):
    session = await bench.store.read(sessions.get, bench.id)
    before, after = (SessionStorage(bench.store, bench.vault, session) for _ in range(2))
    call = ToolCall("1", "shell", msgspec.json.encode({"command": f"echo {TOKEN}"}).decode())
    await before.take()
    before.state.messages.append(Message("assistant", "", calls=(call,)))
    await before.save()
    stored = await bench.store.read(lambda db: db.scalar(sa.select(session_work.memories.c.memory)))
    assert TOKEN.encode() not in stored
    await after.take()
    assert after.state.messages[-1].calls == (call,)
