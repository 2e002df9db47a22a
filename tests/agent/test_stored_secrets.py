import sqlalchemy as sa

from nitless.store import session_log, session_work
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
