"""A private repository is deleted, and someone else makes one with its name."""

import pytest

from nitless.core.sessions import SessionStarted
from nitless.store import overrides, repository_ids
from tests.repos import WorkTree
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.server.web.visitors import with_sign_in
from tests.sessions import ends, log_of
from tests.sites import HostedRepo, eventually


@pytest.mark.parametrize("is_postgres", [False, True])
def test_the_new_repository_inherits_no_review_and_no_session(
    github, work, agent, serve, visitor, tmp_path, request, is_postgres
):
    database = request.getfixturevalue("postgres").new_database() if is_postgres else None
    service = serve(github, with_sign_in(github), database_url=database)
    old = service.watch(hosted(github, work))
    agent.reviews.append(FINDS_THE_BUG)
    service.reaches(open_bug(old, title="Confidential plan"), "complete")
    issue = old.open_issue("Confidential question", "@bot-account why?", by="maintainer")
    ends(service, issue)
    assert "Confidential plan" in visitor(service, "author").words("/activity")
    service.write(overrides.put, old.ref, "review_instructions", "Confidential advice")

    github.hub.add_repo(old.name, True, {"maintainer": "admin", "stranger": "write", "bot-account": "write"})
    new = HostedRepo(github, old.name, WorkTree.create(tmp_path / "new"))
    new.work.commit({"other.py": ""})
    new.push()
    if not is_postgres:  # A look at the web app may come before the first event, or after it.
        assert visitor(service, "stranger").get("/reviews/1").status_code == 404
    service.watch(new).open_issue(by="stranger")
    again = new.open_issue("Open question", "@bot-account why?", by="maintainer")
    eventually(lambda: [entry.title for entry in log_of(service, again, SessionStarted)] == ["Open question"])
    ends(service, again)

    assert service.read(overrides.by_repository) == {}
    stranger = visitor(service, "stranger")
    assert again.number == issue.number and "Confidential" not in agent.requests[-1].text
    assert [stranger.get(path).status_code for path in ("/reviews/1", "/sessions/1", "/sessions/2")] == [404, 404, 200]
    assert "Confidential" not in stranger.words("/activity")


@pytest.mark.every_forge
def test_every_forge_names_the_repositorys_id_in_its_webhooks(site, work, serve):
    service = serve(site, mode="off")
    repo = service.watch(hosted(site, work))
    service.decides(open_bug(repo), "mode_off")
    assert service.read(repository_ids.changed, site.url, {repo.ref: "another id"}) == [repo.ref]
