import logging

import pytest

from nitless.server.logs import Formatter
from tests.fakes.model import finding, findings
from tests.made_up_secrets import github_token
from tests.running_service import hosted

TOKEN, WEAK = github_token(), "tulip42"


def test_a_committed_secret_is_not_in_the_database(github, work, model, serve):
    model.always(findings(finding("client.py", 1, TOKEN, title=f"{TOKEN} is unused"), summary=f"Adds {TOKEN}."))
    service = serve(github)
    repo = service.watch(hosted(github, work))
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"client.py": f'TOKEN = "{TOKEN}"\n', ".env": f"DB_PASSWORD={WEAK}\n"})
    service.reaches(repo.open_pull(), "complete")

    stored = b"".join(file.read_bytes() for file in service.data.iterdir() if file.is_file()).decode("latin-1")
    assert "DB_PASSWORD=[secret]" in stored
    assert TOKEN not in stored and WEAK not in stored


@pytest.mark.parametrize("as_json", [True, False])
def test_a_log_line_holds_no_token(as_json):
    record = logging.makeLogRecord({"msg": f"refused {TOKEN}", "detail": [f"line one\n{TOKEN}"]})
    line = Formatter(as_json=as_json).format(record)
    assert (line.count("[secret]"), TOKEN in line) == (2, False)
