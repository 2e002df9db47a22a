"""Proposed rules as a diff that `git apply` takes. The file keeps its comments, order and line endings."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence

from nitless.config.layers import REPO_FILE
from nitless.config.loader import parse_toml
from nitless.core.errors import UsageError
from nitless.core.text import printable, squeeze
from nitless.learn.proposals import RuleProposal

MAX_LINKS = 5
_INLINE_RULES = re.compile(r"""^\ufeff?[ \t]*["']?rules["']?[ \t]*=[ \t]*\[""", re.MULTILINE | re.IGNORECASE)
_TABLE = re.compile(r"^[ \t]*\[\[[ \t]*(rules)[ \t]*\]\]", re.MULTILINE | re.IGNORECASE)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def rule_patch(path: str, before: str | None, proposals: Sequence[RuleProposal]) -> str:
    """`before` is None if the file does not exist."""
    old = before or ""
    lines = difflib.unified_diff(
        _LINE.findall(old),
        _LINE.findall(_with_rules(old, proposals)),
        "/dev/null" if before is None else f"a/{path}",
        f"b/{path}",
    )
    header = f"diff --git a/{path} b/{path}\n" + ("new file mode 100644\n" if before is None else "")
    return header + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _with_rules(old: str, proposals: Sequence[RuleProposal]) -> str:
    wanted = _rule_count(old) + len(proposals)
    for new in _candidate_texts(old, proposals):
        if _rule_count(new) == wanted:
            return new
    raise UsageError(f"Rules cannot be added to {REPO_FILE} as it is written. Write its rules as [[rules]] tables.")


def _candidate_texts(old: str, proposals: Sequence[RuleProposal]) -> Iterator[str]:
    """Ways to add the rules: inside each `rules = [`, then as tables. A match may be in a string, so verify each."""
    newline = "\r\n" if "\r\n" in old else "\n"
    rows = [row for proposal in proposals for row in _inline_table(proposal)]
    for opening in _INLINE_RULES.finditer(old):
        yield old[: opening.end()] + "".join(f"{newline}    {row}" for row in rows) + old[opening.end() :]
    existing = _TABLE.search(old)
    key = existing[1] if existing else "rules"  # In the file's own letter case.
    tables = [newline.join([*_links(proposal), f"[[{key}]]", *_fields(proposal), ""]) for proposal in proposals]
    if old and not old.endswith("\n"):
        old += newline
    yield newline.join([old, *tables] if old else tables)


def _inline_table(proposal: RuleProposal) -> list[str]:
    return [*_links(proposal), f"{{ {', '.join(_fields(proposal))} }},"]


def _rule_count(text: str) -> int:
    try:
        return sum(len(value) for key, value in parse_toml(text, REPO_FILE).items() if key.lower() == "rules")
    except UsageError:
        return -1


def _links(proposal: RuleProposal) -> list[str]:
    return [
        f"# Learned from {squeeze(printable(answer.url))}" for answer in proposal.evidence[:MAX_LINKS] if answer.url
    ]


def _fields(proposal: RuleProposal) -> list[str]:
    """A JSON string of printable characters is a TOML string too."""
    rule = proposal.rule
    fields = {"name": rule.name, "paths": rule.paths, "text": rule.text}
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items() if value]
