from urllib.parse import parse_qsl, urlsplit

from nitless.core.sessions import Session, Speaker
from nitless.store import overrides, sessions
from nitless.store.overrides import EVERYWHERE
from tests.command import nitless
from tests.running_service import hosted, open_bug
from tests.server.web.visitors import routes, with_sign_in, words_of
from tests.sites import eventually


def test_nothing_is_shown_or_done_without_a_sign_in_and_our_own_form(github, work, serve, visitor):
    service = serve(github, with_sign_in(github), operators="maintainer")
    passer_by, operator = visitor(service), visitor(service, "maintainer")
    key, others_key = (person.form("/", "/sign-out")["_key"] for person in (operator, visitor(service, "author")))
    passer_by.cookies["nitless"] = "made-up"

    for method, path in routes("signed_in") + routes("operators"):
        reply = passer_by.request(method, path)
        assert reply.url.path == "/sign-in", path
        assert "default-src 'none'; script-src 'self';" in reply.headers["content-security-policy"]
        if method == "POST":
            assert operator.post(path).status_code == 403, path
            assert operator.post(path, data={"_key": others_key}).status_code == 403, path
            for site in ("cross-site", "same-site"):
                assert operator.post(path, data={"_key": key}, headers={"Sec-Fetch-Site": site}).status_code == 403
    assert passer_by.get("/sessions/1/later", headers={"HX-Request": "true"}).headers["hx-redirect"] == "/sign-in"
    assert passer_by.get("/static/..%2Fapp.py").status_code == 404
    assert operator.get("/settings").headers["cache-control"] == "no-store"

    assert operator.post("/settings", content=b"a" * (2**20 + 1)).status_code == 413
    assert operator.post("/settings", content=b"a=1&" * 5001).status_code == 413
    assert operator.post("/settings", content=b"\xff").status_code == 400
    for path in ("/reviews/x", f"/reviews/{'9' * 30}", "/sessions/-1", "/setup/x", "/settings?site=x"):
        assert operator.get(path).status_code == 404, path
    assert {operator.get(path).status_code for method, path in routes("operators") if method == "GET"} <= {200, 400}
    for path in ("/?days=x&model=%00", "/activity?q=%25%00&review=x&kind=x&state=x", "/settings/audit?before=²"):
        assert operator.get(path).status_code == 200, path
    assert service.read(overrides.around, EVERYWHERE) == {}

    cookie = operator.cookies["nitless"]
    operator.send_form("/sign-out")
    passer_by.cookies["nitless"] = cookie
    assert passer_by.get("/").url.path == "/sign-in"


def test_a_sign_in_must_end_in_the_browser_that_began_it_and_stays_on_our_site(github, serve, visitor):
    service = serve(github, with_sign_in(github))
    person, other = visitor(service), visitor(service)
    at_github = other.get("/sign-in/github", follow_redirects=False).headers["location"]
    callback = other.get(at_github, follow_redirects=False).headers["location"]

    assert "not started in this browser" in words_of(person.get(callback))
    own = dict(parse_qsl(urlsplit(person.get("/sign-in/github", follow_redirects=False).headers["location"]).query))
    stolen = dict(parse_qsl(urlsplit(callback).query)) | {"state": own["state"]}
    assert "bad_verification_code" in words_of(person.get("/sign-in/github/callback", params=stolen))
    assert "did not grant access" in words_of(person.get("/sign-in/github/callback", params={"state": own["state"]}))
    assert "nitless" not in person.cookies

    for wanted in (
        "//elsewhere.invalid",
        "/\\elsewhere.invalid",
        "https://elsewhere.invalid",
        "/\t/x",
        "/activity?q=a.b",
    ):
        reply = person.get("/sign-in/github", params={"next": wanted}, follow_redirects=False)
        for _ in range(2):
            reply = person.send(reply.next_request, follow_redirects=False)
        assert reply.headers["location"] == (wanted if "activity" in wanted else "/")


def test_operators_are_named_by_team_and_see_only_what_they_can_read(github, work, serve, visitor):
    service = serve(github, with_sign_in(github), operators="Acme/Platform, maintainer", repositories=None)
    repo = hosted(github, work)
    github.hub.add_repo("outsider/own", True, {"outsider": "admin", "bot-account": "write"})
    service.write(sessions.add, Session(repo=repo.ref, title="Private plans", started_by=Speaker("author")))
    github.hub.browser.teams = {"outsider": ["acme/platform"], "author": ["acme/other"]}
    operator, member = visitor(service, "outsider"), visitor(service, "author")

    assert [person.get("/settings").status_code for person in (operator, member)] == [200, 403]
    assert [person.get("/sessions/1").status_code for person in (operator, member)] == [404, 200]

    owner, page = visitor(service, "maintainer"), f"/settings?repo={repo.name}"
    automation = {"name": "Triage", "repository": repo.name, "site": github.url, "event": "ci_failed", "prompt": "Go."}
    owner.override(page, review_instructions="Private plans")
    owner.send_form("/settings/automation", **automation)
    owner.send_form("/setup/repositories", repo=repo.name)
    for path in ("/settings/repositories", "/settings/automations", "/settings/audit.csv", "/setup/repositories"):
        assert repo.name in owner.words(path), path
        assert repo.name not in operator.words(path).replace(f"repositories: {repo.name}", ""), path
    assert "You cannot read" in words_of(operator.send_form("/settings/automation", **automation | {"name": "Mine"}))
    for path in (page, "/settings/automation?name=Triage"):
        assert (operator.get(path).status_code, operator.send_form(path).status_code) == (404, 404)
    assert operator.send_form("/settings/automations", name="Triage", to="deleted").status_code == 404
    operator.send_form("/setup/repositories", repo="outsider/own")
    assert f"outsider/own {repo.name}" in owner.words("/settings")

    assert "would no longer be an operator" in words_of(operator.override("/settings", operators="acme/platfrom"))
    visitor(service, "maintainer").override("/settings", operators="author, maintainer")
    assert [person.get("/settings").status_code for person in (operator, member)] == [403, 200]


def test_a_broken_acl_file_shuts_nobody_out_of_the_pages_that_report_it(github, work, serve, visitor, tmp_path):
    (acl := tmp_path / "acl").write_text("maintainer => *")
    service = serve(github, with_sign_in(github), acl_file=acl)
    acl.write_text("maintainer = *")

    service.decides(open_bug(service.watch(hosted(github, work))), "could_not_decide")

    assert "is not an ACL line" in visitor(service, "author").words("/activity")


def test_the_log_offers_a_link_only_while_there_is_nothing_to_see(github, work, serve):
    service = serve(github)
    eventually(lambda: '"link"' in service.log_file.read_text())
    service.decides(open_bug(service.watch(hosted(github, work)), draft=True), "draft")

    service.kill()
    service.start()

    eventually(lambda: "`nitless link` lets you in" in service.log_file.read_text())
    assert service.log_file.read_text().count('"link"') == 1


def test_behind_https_the_link_and_the_cookie_are_for_that_address_alone(github, serve, visitor):
    service = serve(github, with_sign_in(github), operators="maintainer", public_url="https://nitless.example.com/")
    link = nitless("link", env=service.env).stdout.strip()
    person = visitor(service)

    assert link.startswith("https://nitless.example.com/welcome?key=")
    assert person.get(f"/welcome?{urlsplit(link).query}").status_code == 200  # A preview spends nothing.
    cookie = person.post("/welcome", content=urlsplit(link).query, follow_redirects=False).headers["set-cookie"]
    assert cookie.startswith("__Host-nitless=") and {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
    assert person.post("/welcome", content=urlsplit(link).query).status_code == 403
    assert "nitless.example.com" in person.get("/sign-in/github", follow_redirects=False).headers["location"]
    assert '"link"' not in service.log_file.read_text()
