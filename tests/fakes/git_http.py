"""Git over HTTP, by git's own server."""

import os
import subprocess
from urllib.parse import urlsplit

from tests.fakes.front import Reply
from tests.repos import GIT_ENV


def serve_git(folder, rest, request, login):
    """`rest` is what follows `.git/` in the path."""
    variables = {
        "GIT_PROJECT_ROOT": str(folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": f"/{rest}",
        "QUERY_STRING": urlsplit(request.target).query,
        "REQUEST_METHOD": request.method,
        "REMOTE_USER": login,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "PATH": os.environ["PATH"],
    }
    done = subprocess.run(["git", "http-backend"], input=request.body, env=GIT_ENV | variables, capture_output=True)
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Reply(int(headers.pop("Status", "200")[:3]), body, list(headers.items()))
