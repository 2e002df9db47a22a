import re

from nitless.core.sessions import AgentSaid, Session, Speaker
from nitless.server.web import formats
from nitless.store import session_log, sessions
from tests.server.web.visitors import with_sign_in, words_of
from tests.sessions import ends, project, shell
from tests.sites import eventually


def test_a_long_session_is_read_in_pieces_and_a_prompt_sent_twice_acts_once(github, work, agent, serve, visitor):
    service, repo = serve(github, with_sign_in(github)), project(github, work)
    service.write(sessions.add, Session(repo=repo.ref, title="Long", started_by=Speaker("author"), owner="author"))
    service.write(session_log.append, 1, *(AgentSaid(f"step {n}.") for n in range(600)))
    author, maintainer = visitor(service, "author"), visitor(service, "maintainer")

    steps, address = [], "/sessions/1"
    while address:
        text = author.get(address).text
        steps.insert(0, [int(n) for n in re.findall(r"step (\d+)\.", text)])
        address = next(iter(re.findall(r'hx-get="(\S+/earlier\S+)"', text)), None)
    assert len(steps) == 3 and [n for piece in steps for n in piece] == list(range(600))
    assert author.get("/sessions/1/later?after=600&state=idle").status_code == 204

    agent.will("Done.")
    form = author.form("/sessions/1", "/sessions/1/say") | {"text": "Tidy it up."}
    assert [author.post("/sessions/1/say", data=form).status_code for _ in range(2)] == [200, 200]
    later = eventually(lambda: "Done." in (text := author.words("/sessions/1/later?after=600")) and text)
    assert later.count("author in the web app") == 1
    assert "has not been let in" in words_of(reply := maintainer.send_form("/sessions/1/stop"))
    assert reply.status_code == 403


def test_a_large_file_does_not_hide_the_other_changes(github, work, agent, serve, visitor):
    service = serve(github, with_sign_in(github), self_review=False)
    issue = service.watch(project(github, work)).open_issue()
    agent.will(shell("seq 300000 | tee a.txt > b.txt; git mv app.py c.py; echo small > z.txt"), "Done.")
    issue.comment("@bot-account fix this")
    ends(service, issue)

    shown = visitor(service, "author").words("/sessions/1/changes")

    assert "leaves out the lines of 2 files" in shown
    assert "app.py → c.py" in shown and "small" in shown


def test_an_answer_keeps_its_shape_and_makes_no_link_or_tag():
    answer = "## Cause\n\n- **one** `<b>`\n- [two](https://x.test) <i> ![a](https://x.test/i.png)"

    assert formats.markdown(answer) == (
        "<strong>Cause</strong>\n\n• <strong>one</strong> <code>&lt;b&gt;</code>\n"
        "• two (<code>https://x.test</code>) &lt;i&gt; (image removed)"
    )
