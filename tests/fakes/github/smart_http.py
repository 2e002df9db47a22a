"""Who may fetch and push."""

from tests.fakes.front import Reply
from tests.fakes.git_http import serve_git
from tests.fakes.github.state import LEVELS

SETTINGS = "[uploadpack]\nallowAnySHA1InWant\nallowFilter\n[receive]\nhideRefs = refs/pull\nautogc = false\n"


def answer(hub, request, token):
    name, _, rest = request.path[1:].partition(".git/")
    repo, pushing = hub.find(name), "git-receive-pack" in request.target
    level = repo.level(token, "contents") if repo else 0
    if level < LEVELS["write" if pushing else "read"]:
        return Reply(403 if level else 404) if token else Reply(401, headers=[("WWW-Authenticate", "Basic")])
    reply = serve_git(repo.folder, rest, request, token.login if token else "")
    if pushing and request.method == "POST":
        hub.follow_push(repo, token.login)
    return reply
