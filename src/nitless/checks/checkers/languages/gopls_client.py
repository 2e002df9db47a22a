"""Print the type errors that gopls finds in some files: `python gopls_client.py GOPLS MODULE_FOLDER FILE...`

`gopls check` also runs its analyzers on every dependency, which takes five times as long. As a language server with
no open file, it only checks types. This is run as a script with `-I -S`, so it imports only the standard library.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import unquote

# Added to each file. One that does not get this error was not checked.
_PLANTED = b"\nvar _ = nitlessPlanted\n"
_BUILD_LINE = re.compile(rb"^//(?:go:build| \+build) .*", re.MULTILINE)
# The systems to build for, each with the words by which a file's name or build line asks for it.
_SYSTEMS = {"linux": "", "windows": r"(?<!!)windows|!unix|!linux", "darwin": r"(?<!!)darwin"}

Message = dict[str, Any]


def _diagnose(gopls: str, root: Path, files: Collection[Path], system: str) -> dict[str, list[Message]]:
    """The diagnostics by path, in the packages of these files."""
    wanted = {file.parent for file in files}
    folders = sorted({root, *wanted, *(child for folder in wanted for child in folder.iterdir() if child.is_dir())})
    filters = [("+" if path in wanted else "-") + "/".join(path.relative_to(root).parts) for path in folders]
    options = {"directoryFilters": filters, "verboseWorkDoneProgress": True, "diagnosticsDelay": "0s"}
    capabilities = {"window": {"workDoneProgress": True}}
    env = os.environ | {"GOOS": system}
    server = subprocess.Popen([gopls], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root, env=env)
    start = {"rootUri": root.as_uri(), "capabilities": capabilities, "initializationOptions": options}
    _send(server, id=0, method="initialize", params=start)
    diagnostics: dict[str, list[Message]] = {}
    last_step = None
    while True:
        message = _receive(server)
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            _send(server, method="initialized", params={})
        elif "id" in message:
            _send(server, id=message["id"], result=None)
        elif method == "textDocument/publishDiagnostics":
            diagnostics[unquote(params["uri"]).removeprefix("file://")] = params["diagnostics"]
        elif method == "$/progress" and "initial workspace load" in params["value"].get("title", ""):
            last_step = params["token"]
        elif method == "$/progress" and (params["token"], params["value"]["kind"]) == (last_step, "end"):
            server.kill()
            server.wait()
            return diagnostics


def _send(server: subprocess.Popen[bytes], **message: object) -> None:
    assert server.stdin
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()


def _receive(server: subprocess.Popen[bytes]) -> Message:
    assert server.stdout
    header = server.stdout.readline()
    if not header:
        sys.exit(3)  # gopls crashed.
    server.stdout.readline()
    return dict(json.loads(server.stdout.read(int(header.partition(b":")[2]))))


def _main(gopls: str, root: str, *paths: str) -> None:
    left = {}  # The files not yet checked, each with its name and build lines, which say what systems it is for.
    for file in map(Path, paths):
        source = file.read_bytes().removesuffix(_PLANTED)
        file.write_bytes(source + _PLANTED)
        left[file] = file.name + str(_BUILD_LINE.findall(source))
    for system, words in _SYSTEMS.items():
        files = [file for file, text in left.items() if re.search(words, text)]
        diagnostics = _diagnose(gopls, Path(root), files, system) if files else {}
        for file in files:
            errors = [found for found in diagnostics.get(str(file), ()) if found.get("severity") == 1]
            own = [error for error in errors if "nitlessPlanted" not in error["message"]]
            if own != errors:
                del left[file]
                for error in own:
                    start, message = error["range"]["start"], error["message"].partition("\n")[0]
                    _print(f"{file}:{start['line'] + 1}:{start['character'] + 1}: {message}")
    for file in left:
        _print(f"{file}:1:1: This file is ignored")


def _print(line: str) -> None:
    sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))


if __name__ == "__main__":
    _main(*sys.argv[1:])
