"""Git over HTTP, by git's own server."""

import os
import subprocess
from urllib.parse import urlsplit

from tests.fakes.front import Reply
from tests.fakes.github.state import LEVELS
from tests.repos import GIT_ENV

SETTINGS = "[uploadpack]\nallowAnySHA1InWant\nallowFilter\n[receive]\nhideRefs = refs/pull\nautogc = false\n"


def answer(hub, request, token):
    name, _, rest = request.path[1:].partition(".git/")
    repo, pushing = hub.find(name), "git-receive-pack" in request.target
    level = repo.level(token, "contents") if repo else 0
    if level < LEVELS["write" if pushing else "read"]:
        return Reply(403 if level else 404) if token else Reply(401, headers=[("WWW-Authenticate", "Basic")])
    variables = {
        "GIT_PROJECT_ROOT": str(repo.folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": f"/{rest}",
        "QUERY_STRING": urlsplit(request.target).query,
        "REQUEST_METHOD": request.method,
        "REMOTE_USER": token.login if token else "",
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "PATH": os.environ["PATH"],
    }
    done = subprocess.run(["git", "http-backend"], input=request.body, env=GIT_ENV | variables, capture_output=True)
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    if pushing and request.method == "POST":
        hub.follow_push(repo, token.login)
    return Reply(int(headers.pop("Status", "200")[:3]), body, list(headers.items()))
