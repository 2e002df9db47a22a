from contextlib import closing
from types import SimpleNamespace

from nitless.core.sessions import Session, Speaker
from nitless.server.web.request import PageRequest
from nitless.store import sessions
from tests.fakes.github.site import running_github
from tests.running_service import SECRET, deployment, hosted, open_bug
from tests.server.web.test_setup import with_link
from tests.server.web.visitors import with_sign_in, words_of
from tests.sites import eventually

FORGE_FORMS = ("/setup/forge", "/setup/disconnect", "/setup/webhook", "/setup/github-app")


def ticks(person):
    return person.get("/setup/sign-in").text.count('<li class="done">')


def test_each_connection_is_tested_and_none_is_lost(github, work, model, visitor, tmp_path):
    nothing_set = deployment(tmp_path, {}, forked=True, webhook_secret=None)
    with closing(nothing_set) as service, running_github(tmp_path / "lab") as lab:
        host = with_link(visitor(service.start()), service)
        for site in (github, lab):
            host.send_form("/setup/forge", kind="github", url=site.url, token=site.tokens["bot-account"])
            host.send_form(f"/setup/webhook?site={site.url}", secret=SECRET)
        assert "Give the address" in words_of(host.send_form("/setup/forge", kind="github", token="for-which"))

        client_id, secret = lab.hub.browser.env().values()
        sign_in, form = f"/setup/sign-in?site={lab.url}", {"client_id": client_id, "operators": "maintainer"}
        assert "does not accept" in words_of(host.send_form(sign_in, client_secret="mistyped", **form))
        assert "cannot confirm maintainer" in words_of(host.send_form(sign_in, client_secret=secret, **form))
        assert "Saved." in words_of(host.send_form(sign_in, client_secret=secret, vouch="on", **form))

        blank = host.form("/setup/model", "/setup/model?") | {
            "provider": "other",
            "base_url": model.url,
            "model": "one",
        }
        refused = words_of(host.post("/setup/model", data=blank | {"key": "mistyped"}))
        assert "The test of one failed" in refused and "NITLESS_" not in refused
        assert host.post("/setup/model", data=blank | {"key": model.key}).is_success
        assert host.post("/setup/model", data=blank | {"key": model.key}).status_code == 409
        untouched = host.form("/setup/model", "/setup/model?")
        assert "failed" in words_of(host.post("/setup/model", data=untouched | {"base_url": f"{model.url}/../v1"}))
        assert host.post("/setup/model", data=untouched | {"model": "two"}).is_success

        stale = {path: host.form("/setup/forge", path) for path in FORGE_FORMS}
        new = {"secret": "the-secret-of-another-tab", "kind": "github", "url": lab.url, "token": "older"}
        assert host.post("/setup/webhook", data=stale["/setup/webhook"] | new).is_success
        assert {host.post(path, data=form | new).status_code for path, form in stale.items()} == {409}
        host.send_form("/setup/webhook", secret=SECRET)

        here, there = service.watch(hosted(github, work)), service.watch(lab.create_repo(work), "github2")
        service.reaches(open_bug(there, "one"), "complete")
        assert (host.words("/settings/problems"), ticks(host)) == ("", 2)  # That review was on the other forge.
        assert "Untested" in host.words("/setup/forge")
        eventually(lambda: "A signed delivery arrived" in host.words(f"/setup/forge?site={lab.url}"))

        model.key, key = "rotated", model.key
        open_bug(here, "two")
        eventually(lambda: "call to a model failed" in host.words("/settings/problems"))
        eventually(lambda: len(service.logged("review ended")) == 2)
        eventually(lambda: "Untested" not in host.words("/setup/forge"))
        assert ticks(host) == 2  # The model's is gone, and the first forge has had a delivery.
        for page in ("/reviews/2", "/activity"):
            assert "the key in the set-up" in (shown := host.words(page)) and "NITLESS_" not in shown
        model.key = key
        assert "It answers" in words_of(host.send_form("/setup/model/test"))
        assert service.send({}, b"{}", "github2").status_code == 401
        eventually(lambda: "The signature is wrong" in host.words(f"/setup/forge?site={lab.url}"))
        service.kill()
        service.start()
        assert "model" not in (problems := host.words("/settings/problems")) and lab.url[7:] in problems

        github.fail("GET", r"/user$", status=401, times=100, message="Bad credentials")
        for path in ("/settings/problems", "/setup/forge", "/setup/repositories", "/setup/test"):
            assert (reply := host.get(path)).is_success and "Bad credentials" in reply.text, path
            assert "GITHUB_TOKEN" not in reply.text
        assert ticks(host) == 2

        host.send_form(f"/setup/disconnect?site={github.url}")
        assert (service.send({}, b"{}").status_code, "Bad credentials" in host.words("/setup/forge")) == (404, False)
        lab.hub.browser.login = "maintainer"
        assert "Settings" in words_of(visitor(service).get("/sign-in/github2"))


def test_a_form_from_an_outdated_page_changes_nothing(github, work, serve, visitor):
    service, repo = serve(github, with_sign_in(github), operators="maintainer"), hosted(github, work)
    operator, edit = visitor(service, "maintainer"), "/settings/automation?name=Triage"
    automation = {"name": "Triage", "repository": repo.name, "site": github.url, "event": "ci_failed", "prompt": "Go."}
    operator.send_form("/settings/automation", enabled="on", **automation)

    for page, first, second in (
        ("/settings/signing", {}, {}),
        (edit, {"enabled": ""}, {"prompt": "Go on."}),
        ("/setup/repositories", {"all": "yes"}, {"repo": repo.name}),
        ("/setup/sign-in", {"operators": "maintainer\nauthor"}, {}),
        ("/settings?", {"model.set": "on", "model": "one"}, {"model.set": "on", "model": "two"}),
    ):
        form = operator.form(page, page)
        assert operator.post(page, data=form | first).is_success, page
        before = operator.get("/settings/audit.csv").text
        assert "Nothing was saved" in words_of(refused := operator.post(page, data=form | second)), page
        assert second.get("prompt", "") in refused.text
        assert operator.get("/settings/audit.csv").text == before, page
        assert operator.post(page, data=operator.form(page, page) | second).is_success, page

    assert "no longer be an operator" in words_of(operator.send_form("/setup/sign-in", operators="maintaner"))

    host = with_link(visitor(service), service)
    service.write(sessions.add, Session(repo=repo.ref, title="Work", started_by=Speaker("author")))
    assert ["/say" in person.get("/sessions/1").text for person in (operator, host)] == [True, False]
    listed = host.form("/setup/repositories", "/setup/repositories")
    github.create_repo(work)
    assert host.post("/setup/repositories", data=listed | {"all": "no"}).status_code == 409

    for refused in (host.send_form("/setup/sign-in", operators="maintaner"), host.override("/settings", operators="x")):
        assert "cannot confirm" in words_of(refused) and 'name="vouch"' in refused.text
    assert "Saved." in words_of(host.send_form("/setup/sign-in", operators="maintaner", vouch="on"))
    assert "maintainer is not an operator" in words_of(host.get("/sign-in/github"))
    assert "Saved." in words_of(host.override("/settings", operators="author"))


def test_an_error_names_the_set_up_for_a_token_of_a_second_forge():
    service = SimpleNamespace(variables={"GITEA2_GITEA_TOKEN": "typed"}, startup_config=SimpleNamespace(env={}))
    shown = PageRequest.without_variables(SimpleNamespace(service=service), "Check GITEA_TOKEN and GITLAB_TOKEN.")
    assert shown == "Check the token in the set-up and GITLAB_TOKEN."
