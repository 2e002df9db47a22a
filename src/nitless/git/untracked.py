"""Sort the files that git neither tracks nor ignores. Only code is sent to a model: the rest may be private."""

import re
from pathlib import Path
from typing import Literal

from nitless.core.notebooks import is_notebook
from nitless.core.secrets import is_secret_file
from nitless.git.content import why_not_text
from nitless.git.file_kinds import is_source_name

# "no text": a binary or an empty file. "personal": notes, logs, tables and secret files.
UntrackedKind = Literal["code", "no text", "personal", "repository", "unknown"]

_SAMPLE_BYTES = 16_000
_CONFIGURATION = re.compile(
    r"""(?: \.(?: toml | hcl | ini | cfg | conf | xml | properties | jsonc | jsonnet | cue | bicep | bazel | gemspec
                | cabal | sbt | [cf]sproj | props | targets | service | lock | lockfile )
          | (?:^|/)(?: (?: package(?:-lock)? | composer | deno | manifest | appsettings[\w.]* | [tj]sconfig[\w.-]*
                         | [\w.-]*[.-](?:config|schema) | \.\w+rc )\.json
                     | (?:requirements|constraints)[\w.-]*\.txt | requirements/[^/]+\.txt | go\.(?:mod|sum|work)
                     | BUILD | WORKSPACE | (?:Pip|Pod|Proc|Vagrant|Caddy)file | CODEOWNERS | \.editorconfig
                     | \.\w+ignore | \.gitattributes ) )$""",
    re.VERBOSE,
)
_PERSONAL = re.compile(
    r"\.(?:md|txt|rst|org|log|out|[ct]sv|jsonl|ndjson|patch|diff|orig|rej|bak|tmp|sw[op])$|~$", re.IGNORECASE
)


def untracked_kind(top: Path, path: str) -> UntrackedKind:
    """`path` is as `git ls-files --others` lists it, which is with a final slash for a repository."""
    file = top / path
    if path.endswith("/"):
        return "repository"
    if is_secret_file(path):
        return "personal"
    if file.is_symlink() or not file.is_file():
        return "unknown"
    if is_source_name(path) or is_notebook(path) or _CONFIGURATION.search(path):
        return "code"
    try:
        with file.open("rb") as content:
            start = content.read(_SAMPLE_BYTES)
    except OSError:
        return "unknown"
    if start.startswith(b"#!"):
        return "code"
    if not start or ((outcome := why_not_text(path, start)) and outcome.state == "skipped"):
        return "no text"
    return "personal" if _PERSONAL.search(path) else "unknown"
