"""Stories in a real browser."""

import json
import re
import threading

import pytest
from msgspec.structs import asdict
from playwright.sync_api import expect

from nitless.core import sessions as log
from nitless.core.events import Topic
from nitless.store import overrides, reviews, session_log, sessions
from tests.browser import first_link, press
from tests.fakes.model import error, finding, findings
from tests.gitea import PASSWORD
from tests.made_up_secrets import github_token
from tests.pull_stories import BASE, DIVISION, INDEX, LAST, MEAN, SAFE_MEAN, push, stats
from tests.running_service import BUG, FINDS_THE_BUG, SECRET, hosted, open_bug
from tests.server.web.visitors import routes, with_sign_in
from tests.sessions import at, ends, fix_app, project, propose, session_of, shell
from tests.sites import eventually

HOSTILE = (
    "\"'></textarea></title><img src=/planted onerror=alert(1)><script>alert(1)</script><b hx-get=/planted>{{7*7}}"
)
NOTHING_SET = {"repositories": None, "webhook_secret": None}


@pytest.fixture
def service(gitea, model, unstarted):
    service = unstarted(gitea.env() | model.env(), forked=True, operators="maintainer")
    service.env["GITEA_CLIENT_ID"], service.env["GITEA_CLIENT_SECRET"] = oauth_client(gitea, service)
    return service.start()


def oauth_client(gitea, service):
    wanted = {
        "name": "nitless",
        "redirect_uris": [f"{service.url}/sign-in/gitea/callback"],
        "confidential_client": True,
    }
    made = gitea.api("maintainer", "POST", "/user/applications/oauth2", wanted)
    return made["client_id"], made["client_secret"]


def pass_gitea(page, login):
    page.locator("#user_name").fill(login)
    page.locator("#password").fill(PASSWORD)
    page.locator("#password").press("Enter")
    page.get_by_role("button", name="Authorize").click()
    expect(page.locator(".who")).to_have_text(login)


def signed_in(page, login, path="/"):
    page.goto(path)
    page.get_by_role("link", name="Continue with Gitea").click()
    pass_gitea(page, login)
    return page


def test_a_first_start_leads_from_the_link_to_a_working_bot(gitea, work, model, unstarted, window):
    repo = hosted(gitea, work)
    pull, service = open_bug(repo, title="Share it out"), unstarted({}, **NOTHING_SET).start()
    page, link = window(service), first_link(service)
    model.always(FINDS_THE_BUG)

    page.goto(link)
    press(page, "Continue as an operator")
    page.get_by_role("combobox", name="Forge").select_option("gitea")
    page.locator("[action='/setup/forge'] [name=url]").fill(gitea.url)
    page.get_by_label("Token").fill("mistyped")
    press(page, "Connect")
    expect(page.get_by_role("alert")).to_contain_text("The credentials are wrong")
    page.get_by_label("Token").fill(gitea.tokens["bot"])
    press(page, "Connect")
    expect(page.get_by_label("Webhook address")).to_have_value(f"{service.url}/webhooks/gitea")
    page.get_by_label("Secret", exact=True).fill(SECRET)
    press(page, "Save the secret")
    page.get_by_label("Provider").first.select_option("other")
    for name, text in {"base_url": model.url, "key": model.key, "model": "fake-model"}.items():
        page.locator(f"[name={name}]").fill(text)
    press(page, "Save")
    page.get_by_label(repo.name, exact=True).check()
    press(page, "Save")
    press(page, "Review this")

    card = page.locator(".finding")
    expect(card).to_contain_text("Division by zero")
    expect(card.locator(".add.hit")).to_contain_text(BUG)
    assert len(pull.inline()) == 1

    client_id, client_secret = oauth_client(gitea, service)
    page.get_by_role("link", name="let your team sign in").click()
    page.get_by_label("Client ID").fill(client_id)
    page.get_by_label("Client secret").fill("mistyped")
    page.get_by_label("Operators").fill("Maintainer")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("does not accept the client's ID and secret")
    page.get_by_label("Client secret").fill(client_secret)
    press(page, "Save")
    page.get_by_role("link", name="Sign in with Gitea").click()
    pass_gitea(page, "maintainer")

    service.kill()
    service.start()
    service.reaches(open_bug(service.watch(repo), "second"), "complete")
    assert service.log_file.read_text().count('"link"') == 1
    steps = (f"/setup/{step}" for step in ("forge", "model", "repositories", "test", "sign-in"))
    seen = "".join(page.request.get(path).text() for path in (*steps, "/settings", "/settings/audit.csv"))
    assert "GITEA_TOKEN: set" in seen
    kept = b"".join(file.read_bytes() for file in (service.log_file, *service.data.glob("nitless.db*")))
    for secret in (gitea.tokens["bot"], SECRET, model.key, client_secret):
        assert secret not in seen and secret.encode() not in kept

    page.goto(link)
    press(page, "Continue as an operator")
    expect(page.get_by_role("heading")).to_have_text("This link no longer works")


def test_the_next_review_obeys_an_override(gitea, work, model, service, window):
    work.commit({".nitless.toml": 'severity_threshold = "high"\n'})
    repo, other = service.watch(hosted(gitea, work)), service.watch(gitea.create_repo(work))
    page = signed_in(window(service), "maintainer", f"/settings?repo={repo.name}")
    row = page.locator("#setting-model")
    expect(row.locator(".inherited")).to_have_text("fake-modelNITLESS_MODEL")
    expect(page.locator("#setting-severity_threshold")).to_contain_text("Reviews use “High”")

    for label, text in {"Model": "other-model", "Review instructions": "Mind the zeros."}.items():
        page.get_by_label(f"Override {label}", exact=True).check()
        page.get_by_label(label, exact=True).fill(text)
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    service.reaches(open_bug(other), "complete")
    service.reaches(pull := open_bug(repo), "complete")
    page.get_by_label("Override Model").uncheck()
    press(page, "Save")
    expect(row.locator(".source")).to_be_visible()
    work.commit({"more.py": "x = 1\n"})
    pull.push()
    service.reaches(pull, "complete", "complete")

    asked = [(request.model, "Mind the zeros." in request.text) for request in model.requests]
    assert asked == [("fake-model", False), ("other-model", True), ("fake-model", True)]

    service.send({}, b"{}", "gitea")
    eventually(lambda: "refused" in page.request.get("/settings/problems").text())
    page.goto("/")
    expect(page.get_by_role("alert")).to_contain_text("The signature is wrong")


def test_each_finding_counts_once_under_the_model_that_wrote_it(github, work, model, serve, window):
    service = serve(github, with_sign_in(github), model="model-a", fallback_model="model-b")
    github.hub.browser.login, page = "author", window(service)
    answers = {"model-a": error(404), "model-b": findings(DIVISION, INDEX), "model-c": findings()}
    model.always(lambda seen: answers[seen.model])

    def figures():
        """By model: reviews, findings posted, fixed, dismissed, and not posted. Failed calls give a row of zeros."""
        page.goto("/")
        cells = (row.split("\t") for row in page.get_by_label("By model").locator("tbody tr").all_inner_texts())
        return {name: " ".join(numbers[:5]) for name, *numbers in cells if set(numbers[:5]) != {"0"}}

    def tags(review):
        page.goto(f"/reviews/{review}")
        return page.locator(".finding .tag:nth-child(3)")

    work.commit(BASE)
    repo = service.watch(github.create_repo(work))
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"stats.py": stats(MEAN, LAST)})
    github.fail("POST", r"/reviews$", status=403)
    service.reaches(pull := repo.open_pull(), "failed")
    page.goto("/sign-in/github")
    assert figures() == {"model-b": "1 0 0 0 2"}
    page.goto("/activity?kind=review")
    expect(page.locator(".result")).to_have_text(["2 findings, not posted"])
    expect(tags(1)).to_have_text(["Not posted"] * 2)

    press(page, "Review again")
    service.reaches(pull, "failed", "complete")
    assert figures() == {"model-b": "2 2 0 0 0"}
    expect(tags(1)).to_have_text(["Posted by a later review"] * 2)

    service.write(overrides.put, repo.ref, "model", "model-c")
    fingerprint = service.read(reviews.report_of, 2).findings[0].fingerprint
    division, index = sorted(pull.inline(), key=lambda comment: comment.line)
    pull.resolve(division)
    eventually(lambda: figures() == {"model-b": "2 2 0 1 0"})
    pull.unresolve(division)
    eventually(lambda: figures() == {"model-b": "2 2 0 0 0"})
    answers["model-c"] = json.dumps({"findings": [], "fixed": [fingerprint]})
    push(pull, {"stats.py": stats(SAFE_MEAN, LAST)})
    service.reaches(pull, "failed", "complete", "complete")
    pull.resolve(index)
    eventually(lambda: figures() == {"model-b": "2 2 1 1 0", "model-c": "1 0 0 0 0"})
    expect(tags(2)).to_have_text(["Fixed", "Dismissed"])
    counted = re.findall(r"^nitless_findings(.* [1-9].*)", service.http.get("/metrics").text, re.MULTILINE)
    assert sorted(counted) == [f'{{model="model-b",state="{state}"}} 1.0' for state in ("dismissed", "fixed")]


def test_a_session_is_watched_live_stopped_and_steered(gitea, work, agent, model, service, window):
    repo, released = service.watch(project(gitea, work)), threading.Event()
    issue = repo.open_issue("Sharing among nobody fails")
    first = shell("seq 100 120")
    token, model.cost = github_token(), 0.25
    second = f'A={token[:9]}; printf "<b>one $A"; sleep 0.2; echo {token[9:]}; printf "two $A"; sleep 600'
    agent.will(lambda _: released.wait(60) and first, shell(second))
    issue.comment(f"{at(gitea)} fix this", by="author")
    eventually(lambda: session_of(service, issue))
    page = signed_in(window(service), "author", "/activity")
    page.get_by_role("link", name="Sharing among nobody fails").first.click()
    timeline = page.locator("#timeline")
    expect(timeline).to_contain_text("fix this")

    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    released.set()
    eventually(lambda: len(agent.requests) == 2)
    page.context.set_offline(False)
    expect(timeline.locator(".called code")).to_have_text(["seq 100 120", re.compile("sleep 600$")])
    expect(timeline.locator(".running")).to_have_text("<b>one [secret]\ntwo")
    expect(page.locator("#facts")).to_contain_text("$0.50")
    expect(page.locator("#offline")).to_be_hidden()
    page.context.set_offline(True)
    timeline.get_by_text("lines of output").click()
    page.get_by_label("Prompt").fill("Half a thought")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("may not have been sent")
    page.context.set_offline(False)
    expect(timeline.locator(".returned pre").first).to_contain_text("119")

    press(page, "Stop")
    expect(timeline.locator(".state.stopped")).to_be_visible()
    expect(timeline.locator(".returned").last).to_contain_text("<b>one [secret]\ntwo\n[Interrupted.")
    expect(timeline.locator(".running")).to_have_count(0)
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    expect(page.get_by_label("Prompt")).to_have_value("Half a thought")

    agent.will(fix_app(), propose(), "Fixed `share`.")
    page.get_by_label("Prompt").fill("Fix it, and open a pull request.")
    page.get_by_label("Prompt").press("Control+Enter")
    expect(timeline.locator(".message.done")).to_contain_text("Fixed share.")
    expect(page.get_by_label("Prompt")).to_be_empty()
    expect(page.locator("#changes .add")).to_contain_text("if people else 0")
    expect(page.locator("#facts")).to_contain_text(f"#{repo.pulls()[0].number}")
    assert ends(service, issue, 2).notes == ()
    assert repo.pulls()[0].author == "author"  # Their own sign-in opened it.


def test_someone_without_access_sees_nothing(gitea, work, model, service, window):
    repo = service.watch(hosted(gitea, work))
    model.always(FINDS_THE_BUG)
    service.reaches(pull := open_bug(repo, title="Private plans"), "complete")
    session = service.write(
        sessions.add, log.Session(repo=repo.ref, title="Private plans", started_by=log.Speaker("author"))
    )
    service.write(session_log.append, session.id, log.ToolReturned("shell", "Private plans"))
    far_later = asdict(service.reviews(pull)[0]) | {"id": 35_000, "event_id": 0, "number": 9, "title": "Other"}
    service.write(lambda db: db.execute(reviews.reviews.insert(), far_later))  # The page must look further back.
    page = signed_in(window(service), "stranger", "/activity?q=plans")
    expect(page.get_by_role("link", name="Private plans")).to_have_count(2)
    page.get_by_label("Kind").press("ArrowDown")  # The page waits for the button, so a second key still counts.
    page.get_by_label("Kind").press("ArrowDown")
    page.get_by_role("button", name="Search").press("Enter")
    expect(page).to_have_url(re.compile("kind=session"))
    page.goto("/reviews/1")
    expect(page.get_by_role("button", name="Review again")).to_be_hidden()
    page.goto("/sessions/1")
    expect(page.get_by_label("Prompt")).to_be_hidden()
    form = {"_key": page.locator("[name=_key]").input_value(), "text": "Delete everything."}
    assert page.request.post("/reviews/1/retry", form=form).status == 403
    refused = page.request.post("/sessions/1/say", form=form).text()
    assert "stranger may not ask" in refused and "Delete everything." in refused

    gitea.api("maintainer", "PATCH", repo.path, {"private": False})
    gitea.api("maintainer", "DELETE", f"{repo.path}/collaborators/stranger")
    gitea.api("maintainer", "PUT", f"{repo.path}/collaborators/stranger", {"permission": "read"})
    press(page, "Sign out")
    page.get_by_role("link", name="Continue with Gitea").click()
    expect(page.locator(".who")).to_have_text("stranger")
    assert page.request.get("/reviews/1").ok  # Gitea no longer lists it among their repositories.

    gitea.api("maintainer", "DELETE", f"{repo.path}/collaborators/stranger")
    press(page, "Sign out")
    page.get_by_role("link", name="Continue with Gitea").click()

    expect(page.get_by_text("Nothing to show yet")).to_be_visible()
    expect(page.get_by_role("link", name="Settings")).to_be_hidden()
    key = page.locator("[name=_key]").input_value()
    for audience, status in (("signed_in", 404), ("operators", 403)):
        for method, path in routes(audience):
            if path != "/sign-out":
                reply = page.request.fetch(
                    path, method=method, form={"_key": key, "text": "x"} if method == "POST" else None
                )
                assert reply.status == (200 if path in ("/", "/activity", "/rules") else status), path
                assert "Private plans" not in reply.text() and repo.name not in reply.text()
    assert page.request.get("/activity", params={"repo": str(repo.ref)}).status == 404
    assert service.states(pull) == ["complete"]


def test_hostile_text_in_every_field_does_nothing(gitea, work, model, service, window):
    repo, path = service.watch(hosted(gitea, work)), "<img src=x onerror=alert(1)>.py"
    work.git("checkout", "--quiet", "-b", "<b>")
    work.commit({path: f"{BUG}  # {HOSTILE}\n"})
    texts = dict.fromkeys(("title", "failure_scenario", "suggestion", "replacement"), HOSTILE)
    found = (finding(path, 1, f"{BUG}  # {HOSTILE}", **texts), finding(HOSTILE, 1, HOSTILE, title=HOSTILE))
    model.always(findings(*found, summary=f"`{HOSTILE}`\n```\n{HOSTILE}\n```\n{HOSTILE}\u202e"))
    service.reaches(repo.open_pull("topic", title=HOSTILE), "complete")
    service.decides(repo.open_pull("draft", title=HOSTILE, draft=True), "draft")
    service.write(plant_a_session, repo.ref)
    page = signed_in(window(service), "maintainer", "/settings")
    for name in ("model", "review_instructions", "comment_instructions", "autofix_bots", "allowed_models"):
        page.locator(f"[name='{name}.set']").check()
        page.locator(f"#{name}").fill(HOSTILE)
    press(page, "Save")
    expect(page.locator("#review_instructions")).to_have_value(HOSTILE)
    page.goto("/settings/automation")
    for name in ("name", "prompt", "actors", "labels", "branches", "contains"):
        page.locator(f"[name={name}]").fill(HOSTILE[:100])
    page.get_by_label("Repository").fill(repo.name)
    press(page, "Save")
    page.get_by_role("link", name=HOSTILE[:100]).click()
    expect(page.get_by_label("Prompt")).to_have_value(HOSTILE[:100])

    pages = (
        "/reviews/1",
        "/sessions/1",
        "/activity",
        f"/?model={HOSTILE}",
        f"/activity?q={HOSTILE}",
        "/settings/audit",
    )
    for address in (*pages, "/settings/automations", f"/settings?repo={repo.name}", f"/settings?repo={HOSTILE}"):
        page.goto(address)
        expect(page.get_by_text("Reading the diff")).to_be_hidden()
        assert "<img src=/planted onerror=alert(1)>" in page.locator("main").text_content().lower(), address
        assert page.locator("main :is(img, script, b), [onerror], [href^=javascript]").count() == 0
        assert "\u202e" not in page.content()

    page.goto("/sessions/1")
    card = page.locator(".feedback")
    expect(card.locator("header")).to_contain_text("Resumed by PR feedback")
    expect(card.locator(".tag")).to_have_text(["PR comment", "Bot"])
    expect(card.get_by_role("link", name="Open feedback")).to_have_attribute("href", "#")


def plant_a_session(db, repo):
    text, url, by = HOSTILE, "javascript:alert(1)", log.Speaker(HOSTILE, HOSTILE)
    topic = Topic(repo=repo, number=9, is_pull=True, title=text, url=url)
    people = {"started_by": by, "owner": text, "admitted": (text,)}
    session = sessions.add(db, log.Session(repo=repo, topic=topic, pull=topic, title=text, model=text, **people))
    feedback = log.Feedback(kind="comment", is_bot=True, url=url, text=text)
    session_log.append(
        db,
        session.id,
        *(log.SessionStarted(by, text, url), log.TurnStarted(1, text), log.AgentSaid(text), log.DiffChanged((text,))),
        log.PromptQueued(1, log.Prompt(kind="work", text=text, speaker=by)),
        log.PromptQueued(2, log.Prompt(kind="feedback", text=text, speaker=by, feedback=feedback)),
        *(
            log.ToolCalled(text, text),
            log.ToolReturned(text, text),
            log.CommandRun(by, text, text),
            log.SessionNotice(text),
        ),
        *(log.BranchPushed(text, text, False, text), log.SessionPullOpened(topic), log.SessionClosed(text)),
        log.TurnEnded(turn=1, outcome="done", message=text, notes=(text,), url=url),
    )
