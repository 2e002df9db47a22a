"""Script a session's agent, and see what people would see of its work."""

import base64
import platform
import subprocess
from collections import deque

import pytest

from nitless.core.events import Topic
from nitless.core.sessions import TurnEnded
from nitless.publish.markers import visible_text
from nitless.store import session_log, sessions
from tests.fakes.github.spec import fetched as from_npm
from tests.fakes.model import Say, calls, findings
from tests.repos import WorkTree

APP = "def share(total, people):\n    return total / people\n"
FIXED = "def share(total, people):\n    return total / people if people else 0\n"
WAIT_AT_THE_FORGE = 'curl -sH "Authorization: token $FORGE_TOKEN" "$FORGE_API_URL/repos/$GH_REPO/issues/999"'


def shell(command, **more):
    return calls("shell", command=command, **more)


def bash(command):
    """opencode's name for the shell."""
    return calls("bash", command=command, description="A step")


def opencode_binary():
    return from_npm(f"opencode-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}@1.19.5", "bin/opencode")


def fix_app():
    return calls("edit_file", path="app.py", old_text="total / people", new_text="total / people if people else 0")


def propose(title="Share among nobody", body="It gave an error."):
    return calls("open_pull_request", title=title, body=body)


class Script:
    """Keeps the agent's replies apart from the reviewer's, who by default finds nothing."""

    def __init__(self, model):
        self.replies, self.reviews, self.requests, self.review_requests = deque(), deque(), [], []
        self.otherwise = Say("Nothing was scripted.")
        model.always(self._answer)

    def will(self, *replies):
        self.replies.extend(replies)

    @property
    def results(self):
        return self.requests[-1].tool_results

    @property
    def prompt(self):
        return [text for role, text in self.requests[-1].turns if role == "user"][-1]

    def _answer(self, seen):
        if seen.text.startswith("You review"):
            self.review_requests.append(seen)
            return self.reviews.popleft() if self.reviews else findings()
        self.requests.append(seen)
        reply = self.replies.popleft() if self.replies else self.otherwise
        return reply(seen) if callable(reply) else reply


@pytest.fixture
def agent(model, bubblewrap):
    return Script(model)


def project(site, work, files=None):
    work.commit({"app.py": APP} | (files or {}))
    return site.create_repo(work)


def at(site):
    return f"@{site.bot.removesuffix('[bot]')}"


def said(topic):
    """The bot's comments in the conversation, as people read them."""
    return [visible_text(each.body) for each in topic.comments() if each.author == topic.site.bot]


def session_of(service, topic):
    return service.read(
        sessions.on_topic, Topic(repo=topic.repo.ref, number=topic.number, is_pull=hasattr(topic, "branch"))
    )


def log_of(service, topic, kind=object):
    session = session_of(service, topic)
    entries = [each.entry for each in service.read(session_log.read, session.id)] if session else []
    return [entry for entry in entries if isinstance(entry, kind)]


def logs(service, topic, kind, number=1):
    """Waits for that entry, and gives it."""
    service._until(lambda: len(log_of(service, topic, kind)) >= number, lambda: log_of(service, topic))
    return log_of(service, topic, kind)[number - 1]


def ends(service, topic, number=1):
    return logs(service, topic, TurnEnded, number)


def decides(service, topic, reason, times=1):
    service.decides(topic, reason, times, is_pull=hasattr(topic, "branch"))


def fetched(repo, branch):
    """The repository's work tree, checked out at the forge's tip of that branch."""
    login = base64.b64encode(f"maintainer:{repo.site.tokens['maintainer']}".encode()).decode()
    repo.work.git("-c", f"http.extraHeader=Authorization: Basic {login}", "fetch", "-q", repo.clone_url, branch)
    repo.work.git("checkout", "-q", "--detach", "FETCH_HEAD")
    return repo.work


def is_signed_by(tree: WorkTree, public_key, commit="HEAD"):
    signers = tree.path.with_name("allowed-signers")
    signers.write_text(f"* {public_key}\n")
    command = ["git", "-c", f"gpg.ssh.allowedSignersFile={signers}", "verify-commit", commit]
    return subprocess.run(command, cwd=tree.path, capture_output=True).returncode == 0


def opened(service, site, work, agent, files=None):
    """An issue, and the pull request that its session has opened in one turn."""
    repo = service.watch(project(site, work, files))
    issue = repo.open_issue()
    agent.will(fix_app(), propose(), "Fixed.")
    issue.comment(f"{at(site)} fix this")
    assert ends(service, issue).notes == ()
    return issue, repo.pulls()[0]
