"""In a real browser: from a fresh service to a signed-in team on each fake forge, and the pages on Postgres."""

import re
import threading
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from nitless.store import overrides
from tests.browser import first_link, press
from tests.fakes.model import Say
from tests.running_service import BUG, FINDS_THE_BUG, SECRET, hosted, open_bug
from tests.server.web.visitors import routes
from tests.sessions import ends, fix_app, project, session_of, shell
from tests.sites import eventually

FRESH = {"forked": True, "repositories": None, "webhook_secret": None}


def opened_with_link(window, service):
    page = window(service)
    page.goto(first_link(service))
    press(page, "Continue as an operator")
    return page


def give_token(page, site, token, email=None, address=None):
    page.goto("/setup/forge")
    if not page.get_by_label("Token").is_visible():
        page.get_by_text("Use a bot account's token").click()
    form = page.locator("[action='/setup/forge']")
    form.locator("[name=kind]").select_option(site.kind)
    form.locator("[name=url]").fill(site.url if address is None else address)
    expect(form.locator("[name=email]")).to_be_visible(visible=site.kind == "bitbucket")
    if email:
        form.locator("[name=email]").fill(email)
    form.locator("[name=token]").fill(token)
    press(page, "Connect")


def connect_bot(page, site, repo):
    role = "bot-account" if site.kind == "github" else "bot"
    if email := site.env(role).get("BITBUCKET_EMAIL"):
        give_token(page, site, site.tokens[role], "another@example.invalid")
        expect(page.get_by_role("alert")).to_contain_text("“Email” to its account's address")
    give_token(page, site, site.tokens[role], email)
    repo.add_hook(page.get_by_label("Webhook address").input_value(), SECRET)
    page.get_by_label("Secret", exact=True).fill(SECRET)
    press(page, "Save the secret")


def create_app(page, github, repo):
    page.get_by_label("Organisation").fill("maintainer")
    page.get_by_label("Enterprise Server").fill(github.url)
    press(page, "Create the App")
    press(page, "Continue to GitHub")
    page.get_by_role("link", name="Go on with the set-up").click()
    expect(page.locator(".stepper [aria-current]")).to_contain_text("Model")
    expect(page.locator(".stepper .done")).to_have_count(0)  # No delivery has arrived yet.
    manifest = github.hub.browser.manifest
    assert manifest["default_permissions"]["contents"] == "read"
    repo.add_hook(manifest["hook_attributes"]["url"], SECRET)


def choose_model(page, model):
    page.locator("[name=provider]").select_option("other")
    for name, text in {"base_url": model.url, "key": model.key, "model": "fake-model"}.items():
        page.locator(f"[name={name}]").fill(text)
    press(page, "Save")
    page.wait_for_url("**/setup/repositories*")


def choose_model_and_repository(page, model, repo):
    choose_model(page, model)
    page.get_by_label(repo.name, exact=True).check()
    press(page, "Save")
    page.wait_for_url("**/setup/test*")


def save_client(page, client_id, secret, operator):
    for name, text in {"client_id": client_id, "client_secret": secret, "operators": operator}.items():
        page.locator(f"[name={name}]").fill(text)
    with page.expect_navigation():
        press(page, "Save")


def sign_in(page, browser, role):
    browser.login = role
    page.goto("/sign-in")
    with page.expect_navigation():
        page.get_by_role("link", name="Continue with").click()


@pytest.mark.parametrize("way", ["github app", "github", "gitlab", "bitbucket_cloud", "bitbucket_datacenter"])
def test_an_operator_sets_up_a_forge_and_the_team_signs_in(way, request, work, model, unstarted, window):
    site = request.getfixturevalue(way.split()[0])
    forge = site.hub if site.kind == "github" else site.server
    repo, browser, operator = hosted(site, work), forge.browser, site.login("maintainer")
    open_bug(repo, title="Private plans")
    model.always(FINDS_THE_BUG)
    service = unstarted({}, **FRESH)
    service.url = f"http://localhost:{service.port}"  # Another site than the forge's, as cookies see it.
    page = opened_with_link(window, service.start(public_url=service.url))

    (create_app if way == "github app" else connect_bot)(page, site, repo)
    choose_model_and_repository(page, model, repo)
    press(page, "Review this")
    expect(page.locator(".finding .add.hit")).to_contain_text(BUG)
    page.get_by_role("link", name="let your team sign in").click()

    redirect, scopes = page.get_by_label("Redirect address").input_value(), getattr(site, "OAUTH_SCOPES", "")
    if way == "github app":  # It came with a client.
        save_client(page, "", "", operator)
    else:
        client_id, secret = browser.register(redirect, scopes)
        for wrong in ((client_id, "mistyped"), ("mistyped", secret)):
            save_client(page, *wrong, operator)
            expect(page.get_by_role("alert")).to_contain_text("does not accept the client's ID and secret")
        save_client(page, client_id, secret, operator)
    expect(page.get_by_text("Everyone can sign in now")).to_be_visible()

    if scopes:  # A client that may do too little says what it needs, and the link's sign-in is not lost over it.
        browser.register(redirect, "account")
        sign_in(page, browser, "maintainer")
        expect(page.get_by_text("check the OAuth client")).to_contain_text(re.compile("scope api|: Write"))
        assert page.request.get("/settings", max_redirects=0).status == 200
        browser.register(redirect, scopes)
    browser.token_seconds = 60  # So short that they are renewed at once.
    with page.expect_request(f"{redirect}?*") as callback:
        sign_in(page, browser, "maintainer")
    expect(page.locator(".who")).to_have_text(operator)
    assert page.request.get(callback.value.url).status == 400

    pull = open_bug(repo, "second")  # This one arrives by webhook.
    service.reaches(pull, "complete")
    assert len(pull.inline()) == 1
    eventually(lambda: page.request.get("/setup/forge").text().count('<li class="done">') == 5)

    press(page, "Sign out")
    page.wait_for_url("**/sign-in")
    sign_in(page, browser, "stranger")
    page.goto("/reviews/1")
    expect(page.locator(".finding")).to_contain_text("Division by zero")
    expect(page.get_by_role("button", name="Review again")).to_be_hidden()
    assert page.request.get("/settings").status == 403
    sign_in(page, browser, "outsider")
    expect(page.get_by_text("Nothing to show yet")).to_be_visible()
    assert page.request.get("/reviews/1").status == 404
    assert "Private plans" not in page.request.get("/activity").text()

    if team := {"gitlab": "maintainer/team", "bitbucket_cloud": "maintainer/*"}.get(way):
        sign_in(page, browser, "maintainer")
        page.goto("/setup/sign-in")
        save_client(page, "", "", team)
        sign_in(page, browser, "author")
        assert page.request.get("/settings").status == 200


def test_a_new_key_or_token_goes_where_the_old_one_went(github, model, unstarted, window):
    page, host = opened_with_link(window, unstarted({}, **FRESH).start()), github.url.removeprefix("http://")
    give_token(page, github, github.tokens["bot-account"])
    expect(page.locator("option[value=github]")).to_have_text(f"GitHub ({host})")  # Before any token could go astray.
    give_token(page, github, github.tokens["bot-account"], address="")
    expect(page).to_have_url(re.compile("done=connected"))
    expect(page.get_by_role("heading", name=f"GitHub at {host}")).to_be_visible()

    page.goto("/setup/model")
    expect(page.locator("[name=provider]")).to_have_value("")
    choose_model(page, model)
    page.goto("/setup/model")
    expect(page.locator("[name=provider]")).to_have_value("other")
    model.key = "the-new-key"
    page.locator("[name=key]").fill(model.key)
    press(page, "Save")
    page.wait_for_url("**/setup/repositories*")
    page.goto("/setup/model")
    expect(page.locator("[name=base_url]")).to_have_value(model.url)
    expect(page.get_by_text("Code is sent to")).to_contain_text(model.url.split("/")[2])


def test_going_back_to_a_form_undoes_nobodys_change(github, serve, window):
    service = serve(github)
    page = opened_with_link(window, service)
    service.write(overrides.put, overrides.EVERYWHERE, "post", True)
    page.goto("/settings")
    page.goto("/activity")
    service.write(overrides.put, overrides.EVERYWHERE, "post", False)

    page.go_back()
    press(page, "Save")

    expect(page.get_by_text("Saved.")).to_be_visible()
    expect(page.get_by_label("Post to the forge", exact=True)).to_have_value("off")


def test_the_pages_on_postgres_with_two_more_workers(github, work, agent, model, postgres, unstarted, window):
    """Each process has room for one review and one turn, so work that is held decides where the next runs."""
    shared = {"database_url": postgres.new_database(), "storage_key": "the-key-that-every-worker-has" * 2}
    service = unstarted({}, max_reviews=1, max_turns=1, self_review=False, **shared, **FRESH).start()
    repo, page = project(github, work), opened_with_link(window, service)
    connect_bot(page, github, repo)
    choose_model_and_repository(page, model, repo)
    page.goto("/setup/sign-in")
    client = github.hub.browser.register(page.get_by_label("Redirect address").input_value())
    save_client(page, *client, "maintainer")
    sign_in(page, github.hub.browser, "maintainer")
    agent.requests.clear()
    agent.will(Say("Never.", after=threading.Event()))
    repo.open_issue().comment("@bot-account keep the web process busy")
    eventually(lambda: agent.requests)

    with ExitStack() as stack:
        workers = [stack.enter_context(closing(service.worker(name).start())) for name in ("one", "two")]
        github.add_token("new", "bot-account")
        give_token(page, github, github.tokens["new"])
        page.wait_for_url("**done=connected")
        del github.hub.tokens[github.tokens["bot-account"]]
        page.goto("/settings")
        page.get_by_label("Model", exact=True).fill("other-model")
        press(page, "Save")
        expect(page.get_by_text("Saved.")).to_be_visible()

        released = threading.Event()
        agent.reviews.extend([Say(FINDS_THE_BUG.text, after=released)] * 3)
        pulls = [open_bug(repo, f"topic{number}", title="Über alles") for number in range(3)]
        eventually(lambda: len(agent.review_requests) == 3)
        released.set()
        for pull in pulls:
            service.reaches(pull, "complete")
        eventually(lambda: all(process.logged("review ended") for process in (service, *workers)))
        assert {seen.model for seen in agent.review_requests} == {"other-model"}

        issue = repo.open_issue("Sharing among nobody fails")
        agent.will(fix_app(), shell("echo working; sleep 600"))
        issue.comment("@bot-account fix this")
        session = eventually(lambda: session_of(service, issue))
        page.goto(f"/sessions/{session.id}")
        expect(page.locator("#timeline .running")).to_have_text("working")
        expect(page.locator("#changes .add")).to_contain_text("if people else 0")
        press(page, "Stop")
        expect(page.locator("#timeline .state.stopped")).to_be_visible()
        agent.will("Nothing more to do.")
        page.get_by_label("Prompt").fill("Go on.")
        press(page, "Send")
        expect(page.locator("#timeline .message.done")).to_contain_text("Nothing more to do.")
        ends(service, issue, 2)
        eventually(lambda: sum(len(worker.logged("turn ended")) for worker in workers) == 2)

    page.goto("/activity?q=über+ALLES&kind=review")
    expect(page.get_by_role("link", name="Über alles")).to_have_count(3)
    page.goto("/reviews/1")
    expect(page.locator(".finding .add.hit")).to_contain_text(BUG)
    page.goto("/")
    expect(page.get_by_label("By model").get_by_role("row", name="other-model")).to_contain_text(re.compile(r"3\s*3"))
    paths = [path for audience in ("signed_in", "operators") for verb, path in routes(audience) if verb == "GET"]
    paths += [f"/setup/{step}" for step in ("model", "repositories", "test", "sign-in")]
    paths += [f"/settings?repo={repo.name}", f"/settings/file?repo={repo.name}", f"/?repo={repo.ref}&model=other-model"]
    failing = {path: status for path in paths if (status := page.request.get(path).status) >= 400}
    assert failing == {"/sessions/1/output/1": 404, "/setup/github-app/callback": 400}  # Neither has anything to show.
