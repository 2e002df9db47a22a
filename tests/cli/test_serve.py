import subprocess
import sys

import psycopg
import pytest

from tests.command import nitless
from tests.programs import free_port

SERVER_PACKAGES = ("alembic", "cryptography", "dbos", "jwt", "prometheus_client", "sqlalchemy", "starlette", "uvicorn")


def in_base_install(*arguments, cwd):
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({SERVER_PACKAGES})); import nitless.cli.main as m; m.main()"
    )
    return subprocess.run([sys.executable, "-c", program, *arguments], cwd=cwd, capture_output=True, text=True)


def test_without_the_server_extra_only_the_service_is_missing(work, monkeypatch):
    assert in_base_install("init", "--forge", "github", cwd=work.path).returncode == 0
    assert "OPENROUTER_API_KEY" in in_base_install("doctor", cwd=work.path).stdout

    monkeypatch.setenv("NITLESS_DATABASE_URL", "postgres://nitless@127.0.0.1/nitless")
    for arguments in (["serve"], ["worker"], ["explain", "https://github.com/acme/api/pull/1"]):
        result = in_base_install(*arguments, cwd=work.path)
        assert (result.returncode, "pip install '.[server]'" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "env", "status", "hint"),
    [
        (["worker"], {}, 2, "Set NITLESS_DATABASE_URL"),
        (["serve"], {"NITLESS_DATABASE_URL": "mysql://nitless:canary@db/x"}, 2, "postgresql://USER"),
        (["serve"], {"NITLESS_DATA_DIR": "/dev/null/data"}, 2, "Set NITLESS_DATA_DIR"),
        (["serve", "--config", "missing.toml"], {}, 2, "missing.toml cannot be read"),
        (["serve"], {"NITLESS_DATABASE_URL": "postgres://nitless:canary@/x?host=/nowhere"}, 3, "Check that it is up"),
    ],
)
def test_a_service_that_cannot_start_says_why_in_one_line(arguments, env, status, hint):
    result = nitless(*arguments, "--port", free_port(), env=env)

    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert hint in result.stderr
    assert "canary" not in result.stderr


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "nitless.db").write_text("This is not what a backup looks like.")

    result = nitless("serve", "--port", free_port(), env={"NITLESS_DATA_DIR": str(tmp_path)})

    assert (result.returncode, result.stderr.count("\n"), "Restore a backup" in result.stderr) == (2, 1, True)


def test_a_postgres_role_needs_only_to_own_its_database(github, serve, postgres):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    as_role = url.replace("nitless:", f"{name}:")
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")

        refused = nitless("serve", "--port", free_port(), env={"NITLESS_DATABASE_URL": as_role})
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1), refused.stderr
        assert "a database that it owns" in refused.stderr

        admin.execute(f"ALTER DATABASE {name} OWNER TO {name}")
    assert serve(github, database_url=as_role).is_up()


def test_a_port_or_a_data_folder_that_is_taken_is_refused(github, serve):
    service = serve(github)

    assert "Choose another --host or --port" in nitless("serve", "--port", service.port).stderr
    assert "Another nitless serves from" in nitless("serve", "--port", free_port(), env=service.env).stderr
    assert service.logged("started")[0]["address"] == f"http://127.0.0.1:{service.port}"
