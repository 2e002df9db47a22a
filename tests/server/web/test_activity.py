import pytest

from tests.running_service import hosted, open_bug
from tests.server.web.visitors import with_sign_in, words_of
from tests.sites import eventually

FILE = """
automations = [{ name = "Triage", repository = "maintainer/*", event = "ci_failed", prompt = "Look." }]
"""


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_pages_show_what_happened_and_search_finds_it(request, database, github, work, serve, visitor):
    url = request.getfixturevalue("postgres").new_database() if database == "postgres" else None
    service = serve(github, with_sign_in(github), FILE, database_url=url, operators="maintainer", model="none")
    repo, operator = service.watch(hosted(github, work)), visitor(service, "maintainer")
    service.decides(draft := open_bug(repo, "one", title="Über den Plan", draft=True), "draft")
    service.decides(open_bug(repo, "two", title="Another thing"), "review_queued")

    def finds(search):
        shown = words_of(operator.get("/activity", params={"q": search}))
        return "Über den Plan" in shown, "Another thing" in shown

    for search in ("über", "plan ÜBER", f"{repo.name}#1", f"{repo.name} #1", f"{draft.url}/files", "is a draft"):
        assert finds(search) == (True, False), search
    assert finds("PR opened draft") == (True, False)
    assert [finds(search) for search in ("@author", "other/repo#1", "plan thing")] == [
        (True, True),
        *[(False, False)] * 2,
    ]
    assert f'href="{draft.url}"' in operator.get("/activity").text

    eventually(lambda: service.logged("review ended"))
    assert "Changed files 1 app.py" in operator.words("/reviews/1/changes")
    assert "Sent to" not in operator.words("/reviews/1")

    assert f"{repo.name} Automation: Triage" in operator.words("/setup/repositories")
    operator.override("/settings", sessions="off")
    assert "Waiting Triage" in operator.words("/settings/automations")
    operator.override(f"/settings?repo={repo.name}", sessions="on")
    assert "On Triage" in operator.words("/settings/automations")
    assert "maintainer Signed in through GitHub" in operator.words("/settings/audit")
