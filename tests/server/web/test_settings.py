import csv
import io
import re

from nitless.core.events import Topic
from nitless.core.pulls import RepoRef
from nitless.git.signing import SigningKey, new_private_text
from nitless.store import audit, event_log, overrides
from tests.running_service import hosted, open_bug
from tests.server.web.visitors import with_sign_in, words_of
from tests.sessions import ends, project
from tests.sites import eventually

FILE = """
max_cost_usd = 3
automations = [{ name = "From the file", repository = "maintainer/*", event = "ci_failed", prompt = "Look." }]
[repository."maintainer/*"]
mode = "on_request"
"""


def test_each_value_says_where_it_comes_from_and_bad_ones_change_nothing(github, work, serve, visitor):
    service, place = serve(github, with_sign_in(github), FILE, operators="maintainer"), hosted(github, work).ref
    operator, page = visitor(service, "maintainer"), f"/settings?repo={place.name.title()}"
    stale = operator.form(page, "/settings?")

    operator.override("/settings", reasoning_effort="high", autofix_attempts="Unlimited", allowed_users="author, @x")
    operator.override(page, autofix="on", autofix_attempts="5", review_instructions="One.\r\nTwo.")
    operator.post(page, data=stale | {"review_drafts.set": "on", "review_drafts": "on"})

    shown = operator.words(page)
    for inherited in ("fake-model NITLESS_MODEL", "3 Config file", "On request Config file: maintainer/*"):
        assert inherited in shown
    assert "High Global setting" in shown and "author, @x Global setting" in shown and "20 Default" in shown
    assert "untrusted input, and it can start work unattended" in shown
    stored = service.read(overrides.around, place)
    own = {"autofix": True, "autofix_attempts": 5, "review_instructions": "One.\nTwo.", "review_drafts": True}
    assert stored[place] == own
    assert stored[RepoRef(github.url, "")] == {"allowed_users": ["author", "@x"]}

    for bad, hint in (
        ({"max_cost_usd": "lots"}, "USD for a review cannot be 'lots'"),
        ({"max_cost_usd": "nan"}, "cannot be 'nan'"),
        ({"mode": "always"}, "Use one of"),
        ({"autofix_attempts": "0"}, "Attempts cannot be"),
        ({"allowed_users": "*"}, "takes no wildcard"),
        ({"repositories": "a b"}, "names no repository"),
        ({"locked": "modle"}, "Check the spelling"),
        ({"model": ""}, "without a model"),
    ):
        reply = operator.override("/settings", comment_instructions="Typed with care.", **bad)
        assert reply.status_code == 400 and hint in words_of(reply) and "Typed with care." in reply.text, bad
    operator.override(page)
    assert service.read(overrides.around, place) == stored
    assert operator.words("/settings/audit").count("Changed") == 7


def test_a_repository_file_beats_an_override_unless_that_is_locked(github, work, model, serve, visitor):
    service = serve(github, with_sign_in(github), operators="maintainer")
    work.commit({".nitless.toml": 'review_instructions = "From the file."\nmodel = "costly"\n'})
    repo, operator = service.watch(hosted(github, work)), visitor(service, "maintainer")
    page = f"/settings?repo={repo.name}"

    operator.override(page, review_instructions="From the override.")
    file_page = f"/settings/file?repo={repo.name}"
    assert "model was ignored" in operator.words(file_page) and "Reviews use “From the file.”" in operator.words(
        file_page
    )
    service.reaches(open_bug(repo, "first"), "complete")
    operator.override(page, locked="review_instructions", allowed_models="costly")
    service.reaches(open_bug(repo, "second"), "complete")

    asked = [(each.model, *re.findall(r"From the (file|override)\.", each.text)) for each in model.requests]
    assert asked == [("fake-model", "file"), ("costly", "override")]
    assert re.findall("Reviews use “(.*?)”", operator.words(file_page)) == ["costly"]

    operator.override("/settings", daily_cap_usd="0.001")
    service.reaches(third := open_bug(repo, "third"), "waiting")
    assert "nitless_daily_cap_usd 0.001" in service.http.get("/metrics").text
    operator.override("/settings", daily_cap_usd=None)
    service.reaches(third, "complete")


def test_an_automation_made_here_starts_sessions_until_it_is_turned_off(github, work, agent, serve, visitor):
    service = serve(github, with_sign_in(github), FILE, operators="maintainer")
    repo, operator = service.watch(project(github, work)), visitor(service, "maintainer")
    blank = operator.form("/settings/automation", "/settings/automation")
    form = blank | {"name": "Triage", "repository": str(repo.ref), "prompt": "Find the cause."}

    assert blank["actor_can_write"] == "on"
    assert "names no repository" in words_of(operator.post("/settings/automation", data=form | {"repository": "a b"}))
    assert re.search("Triage .* From the file", words_of(operator.post("/settings/automation", data=form)))
    assert "already" in words_of(operator.post("/settings/automation", data=form))
    agent.will("It divides by zero.")
    assert ends(service, repo.open_issue()).message == "It divides by zero."
    assert "Find the cause." in agent.requests[0].text
    assert "set off an automation" in operator.words("/sessions/1")

    operator.send_form("/settings/automations", name="Triage", to="off")
    second = Topic(repo=repo.ref, number=repo.open_issue().number, is_pull=False)
    (decided,) = eventually(
        lambda: [step.decision for step in service.read(event_log.recent_events, second) if step.decision]
    )
    assert not decided.acted
    assert "Triage" not in words_of(operator.send_form("/settings/automations", name="Triage", to="deleted"))


def test_secrets_can_be_set_and_never_read_back(github, model, serve, visitor):
    service = serve(github, with_sign_in(github), operators="maintainer")
    operator, private = visitor(service, "maintainer"), new_private_text()

    made = re.search(r"SHA256:\S+", words_of(operator.send_form("/settings/signing")))[0]
    assert made not in words_of(operator.send_form("/settings/signing"))
    assert "no signing key" in words_of(operator.send_form("/settings/signing", private_key="ssh-ed25519 AAAA"))
    own = operator.send_form("/settings/signing", private_key=private.replace("\n", "\r\n"))
    assert SigningKey(private).fingerprint in words_of(own) and private.split("\n")[2] not in own.text

    # A new address would receive the secrets that the host's variables hold.
    elsewhere = f"{service.url}/elsewhere"
    for path, form in (
        ("/setup/forge", {"kind": "github", "url": elsewhere, "token": "x"}),
        ("/setup/github-app", {"url": elsewhere}),
        ("/setup/model", {"provider": "other", "base_url": elsewhere, "model": "x"}),
    ):
        assert "Change it there" in words_of(operator.send_form(path, **form))

    service.write(audit.note, "=1+1", "asked", '@SUM(1),"x"\nmore')
    service.write(audit.note, "author", "pushed", "out of sight", RepoRef(github.url, "other/private"))
    rows = list(csv.reader(io.StringIO(operator.get("/settings/audit.csv").text)))
    assert rows[1][1:4] == ["'=1+1", "asked", '\'@SUM(1),"x"\nmore']
    assert [row[1:4] for row in rows[2:]][::2] == [
        ["maintainer", action, f"signing key: {fingerprint}"]
        for action, fingerprint in (("imported", SigningKey(private).fingerprint), ("made", made))
    ]


def test_an_amount_is_taken_as_people_type_it_or_refused_in_plain_words(github, serve, visitor):
    operator = visitor(serve(github, with_sign_in(github), operators="maintainer"), "maintainer")

    for typed in ("1,500", "five", "nan", "-1", ""):
        refused = operator.override("/settings", max_cost_usd=typed)
        assert (refused.status_code, "such as 5 or 0.50" in refused.text) == (400, True)
    operator.override("/settings", max_cost_usd=" $2.50 ")

    assert operator.form("/settings", "/settings?")["max_cost_usd"] == "2.5"
