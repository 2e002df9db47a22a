"""Git over HTTP, by git's own `upload-pack` and `receive-pack`. `git http-backend` would take two more processes."""

import gzip
import os
import subprocess

from tests.fakes.front import Reply
from tests.repos import GIT_ENV

_CAPABILITIES = {}  # Version 2 opens with these and no refs, so they depend only on a repository's config.


def serve_git(folder, rest, request, login):
    """`rest` is what follows `.git/` in the path."""
    lists_refs, protocol = rest == "info/refs", request.headers.get("git-protocol", "")
    service = request.query.get("service") if lists_refs else rest
    if service not in ("git-upload-pack", "git-receive-pack"):
        return Reply(404)
    command = ["git", service.removeprefix("git-"), "--stateless-rpc", *["--advertise-refs"] * lists_refs, folder]
    sent = gzip.decompress(request.body) if request.headers.get("content-encoding") == "gzip" else request.body
    env = GIT_ENV | {"GIT_PROTOCOL": protocol, "GIT_COMMITTER_NAME": login or "anonymous", "PATH": os.environ["PATH"]}
    if lists_refs and service == "git-upload-pack" and protocol == "version=2":
        if (config := (folder / "config").read_text()) not in _CAPABILITIES:
            _CAPABILITIES[config] = subprocess.check_output(command, env=env)
        body = _CAPABILITIES[config]
    else:
        body = subprocess.run(command, input=sent, env=env, capture_output=True).stdout
    if lists_refs and "version=2" not in protocol:
        first_line = f"# service={service}\n"
        body = f"{len(first_line) + 4:04x}{first_line}0000".encode() + body
    kind = "advertisement" if lists_refs else "result"
    return Reply(200, body, [("Content-Type", f"application/x-{service}-{kind}")])
