from contextlib import closing

from tests.faults import fault_run


def assert_unharmed(tally):
    assert (tally.lost, tally.doubled, tally.paid_again) == ([], [], [])
    assert tally.kills and tally.forge_errors


def test_kills_and_forge_errors_on_sqlite(gitea, work, model, serve):
    service = serve(gitea)

    assert_unharmed(fault_run(gitea, work, model, [service], pulls=6, seed=1, pause=(0.3, 2), kills=3, seconds=200))


def test_kills_and_forge_errors_on_postgres_with_two_workers(github, work, model, serve, postgres):
    service = serve(github, env=github.app_env(), database_url=postgres.new_database(), worker_timeout_seconds=8)

    with closing(service.worker("second").start()) as worker:
        assert_unharmed(
            fault_run(github, work, model, [service, worker], pulls=8, seed=2, pause=(0.3, 2), kills=3, seconds=200)
        )
