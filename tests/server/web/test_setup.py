from contextlib import closing

from tests.command import nitless
from tests.fakes.github.site import running_github
from tests.running_service import SECRET, deployment, hosted, open_bug
from tests.server.web.visitors import with_sign_in, words_of
from tests.sites import eventually

TWO_FORGES = """
[forge.github]
operators = ["maintainer"]
[forge.lab]
kind = "github"
"""


def with_link(person, service):
    link = nitless("link", *service.arguments[1:], env=service.env).stdout.strip()
    person.post("/welcome", content=link.partition("?")[2])
    return person


def test_a_login_or_a_name_on_one_forge_gives_nothing_on_another(github, work, serve, visitor, tmp_path):
    with running_github(tmp_path / "lab") as lab:
        env = with_sign_in(github) | {f"LAB_{name}": value for name, value in with_sign_in(lab).items()}
        service = serve(github, env, TWO_FORGES)
        here, there = service.watch(hosted(github, work)), lab.create_repo(work)
        service.reaches(open_bug(here, "one", title="First forge"), "complete")
        pull, host = open_bug(there, "two", title="Second forge"), with_link(visitor(service), service)
        assert here.name == there.name

        assert host.send_form("/setup/test", url=pull.url).url.path == "/reviews/2"
        service.reaches(pull, "complete")
        operator, namesake = visitor(service, "maintainer"), visitor(service)
        lab.hub.browser.login = "maintainer"
        namesake.get("/sign-in/lab")

        for person, statuses in ((operator, [200, 404, 200]), (namesake, [404, 200, 403])):
            assert [person.get(path).status_code for path in ("/reviews/1", "/reviews/2", "/settings")] == statuses
        shown = namesake.words("/activity") + namesake.words("/")
        assert ("Second forge" in shown, "First forge" in shown, github.url[7:] in shown) == (True, False, False)
        assert operator.get("/settings", params={"site": lab.url, "repo": there.name}).status_code == 404

        host.override(f"/settings?site={lab.url}", allowed_users="stranger")
        assert ["stranger" in host.words(f"/settings?site={site.url}") for site in (github, lab)] == [False, True]


def test_what_is_typed_in_is_known_to_the_commands_and_blanked_in_the_log(github, work, model, visitor, tmp_path):
    with closing(deployment(tmp_path, {}, forked=True, repositories=None, webhook_secret=None)) as service:
        host, repo = with_link(visitor(service.start()), service), service.watch(hosted(github, work))
        host.send_form("/setup/forge", kind="github", url=github.url, token=github.tokens["bot-account"])
        host.send_form("/setup/webhook", secret=SECRET)
        host.send_form("/setup/model", provider="other", base_url=model.url, key=model.key, model="typed-model")
        assert "Review an open" in words_of(host.send_form("/setup/repositories", repo=repo.name))
        host.override(f"/settings?repo={repo.name}", mode="on_request")
        github.fail("GET", r"/permission$", status=403, message=f"A proxy repeats {SECRET} and {model.key}")
        (pull := open_bug(repo)).comment("!review")

        assert "repeats [secret] and [secret]" in eventually(lambda: service.logged("job failed"))[0]["error"]
        assert "in scope, in mode on_request" in nitless("explain", pull.url, env=service.env).stdout
        said = nitless("doctor", cwd=tmp_path, env=service.env | {"NITLESS_SANDBOX": "none"}).stdout
        assert ("typed-model at" in said, f"1 in scope: {repo.name}" in said, "FAIL" in said) == (True, True, False)


def test_a_model_is_free_only_until_another_is_chosen(github, model, visitor, tmp_path):
    with closing(deployment(tmp_path, {}, forked=True, repositories=None, webhook_secret=None)) as service:
        host = with_link(visitor(service.start()), service)
        host.send_form("/setup/forge", kind="github", url=github.url, token=github.tokens["bot-account"])

        host.send_form("/setup/model", provider="other", base_url=model.url, key=model.key, model="local", free="on")
        assert host.form("/settings", "/settings?")["input_price"] == "0"

        host.send_form("/setup/model", provider="other", base_url=model.url, model="paid")
        assert host.form("/settings", "/settings?")["input_price"] == ""


def test_choosing_repositories_keeps_a_pattern(github, work, serve, visitor):
    one, two = hosted(github, work), github.create_repo(work)
    service = serve(github, repositories="maintainer/*,other/tool")
    host = with_link(visitor(service), service)

    def scope_after(*repos):
        host.send_form("/setup/repositories", all="no", repo=[repo.name for repo in repos])
        return host.form("/settings", "/settings?")["repositories"].split()

    assert scope_after(one) == ["maintainer/*", "other/tool", f"!{two.name}"]
    assert scope_after(one, two) == ["maintainer/*", "other/tool"]


def test_a_first_start_on_localhost_says_what_it_cannot_do_yet(visitor, tmp_path):
    with closing(deployment(tmp_path, {}, forked=True, repositories=None, webhook_secret=None)) as service:
        host = with_link(visitor(service.start()), service)

        assert "cannot send events to" in host.words("/setup")
        assert 'href="/setup/repositories' not in host.get("/setup").text
        assert "GitHub refuses an App" in words_of(host.send_form("/setup/github-app"))
        assert "Nothing here" in host.words("/no/such/page")
