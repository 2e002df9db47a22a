from tests.running_service import hosted, open_bug
from tests.server.web.visitors import with_sign_in
from tests.sites import eventually


def test_a_remembered_rule_is_listed_until_a_trigger_user_deletes_it(github, work, model, serve, visitor):
    service = serve(github, with_sign_in(github))
    repo = service.watch(hosted(github, work))
    issue = repo.open_issue()
    issue.comment("!remember `Prices` are in <b>cents</b>.")
    eventually(lambda: len(issue.comments()) == 2)
    author, reader = visitor(service, "author"), visitor(service, "stranger")

    assert f"are in <b>cents</b>. Said by maintainer on {repo.name}#1" in reader.words("/rules")
    assert "<code>Prices</code>" in reader.get("/rules").text
    assert issue.url in reader.get("/rules").text
    assert ["/delete" in person.get("/rules").text for person in (author, reader)] == [True, False]
    assert reader.send_form("/rules/1/delete").status_code == 403
    author.send_form("/rules/1/delete")

    assert "No rules yet" in author.words("/rules")
    service.reaches(open_bug(repo), "complete")
    assert "cents" not in model.requests[-1].text
