"""Tell whether a mask covers something that could run. It stays masked, but its file then counts as unread."""

import re
from collections.abc import Iterator

from nitless.core.secrets.files import is_env_file, is_key_file, is_secret_file
from nitless.core.secrets.known import MASK
from nitless.core.secrets.shell import SUBSTITUTION, is_usual_command

_MAX_CHARS = 4000  # Only this much of a masked value is tested in full. In the rest, any shell syntax counts as code.
_PROGRAM = r"""["'\\]?(?:[a-z][a-z"'\\_-]++\d?(?:\.[a-z]{2})?(?=[\s;|&<>]|$)|\.{1,2}/\w|/[a-z]{3,4}/|\$\{)"""
# These run even inside a string.
_EVALUATED = re.compile(
    rf"""{SUBSTITUTION.pattern} | [$<>]\([^)]*\s | [$\#]\{{[^}}]*[(`] | <%.*%> | <\?php | !!python | !ruby/
      | \b[a-z_]{{4,}}\(.*\)""",
    re.VERBOSE,
)
_CHAINED = re.compile(rf"[;|&]\s*{_PROGRAM}(?! \w+=)")
_AFTER_A_VALUE = re.compile(rf"""(?>"[^"]*"|'[^']*'|[^\s"'])*+\s+(?:\w+=\S*\s+)*{_PROGRAM}""")
_WHOLE_LINE = re.compile(rf"(?!(?:machine|login|password|default|account|untrusted)\b){_PROGRAM}")
_COMMAND_SETTING = re.compile(
    r"""(?<![a-z])(?:command|cmd|exec|run|script|entrypoint|process|hook)["']?\s*[:=]\s*\[?$""", re.IGNORECASE
)
_BACKTICKS_ARE_TEXT = re.compile(r"\.(?:[cm]?[jt]sx?|vue|svelte|go|html|mdx?|rst)$", re.IGNORECASE)


def hides_code(line: str, safe: str, path: str) -> bool:
    """Whether a mask in `safe`, the masked form of `line`, covers something that could run."""
    is_comment = line.lstrip().startswith(("#", "//")) and "<%" not in line and "#{" not in line
    return not is_comment and any(_may_run(before, part, path) for before, part in _masked_parts(line, safe))


def _may_run(before: str, part: str, path: str) -> bool:
    part, rest = part[:_MAX_CHARS], part[_MAX_CHARS:]
    if _EVALUATED.search(part) or re.search(r"[\s;|&(`]", rest):
        return True
    if before.endswith("`"):
        return " " in part and not _BACKTICKS_ARE_TEXT.search(path)
    if before.endswith(("'", '"')) and not is_secret_file(path):
        return False
    if not part.startswith(("'", '"')):
        part = part.partition(" #")[0]
    if _CHAINED.search(part) or is_usual_command(part.lstrip("-[\"' ")):
        return True
    if is_secret_file(path) and _COMMAND_SETTING.search(before[-100:]):
        return True
    if is_secret_file(path) and (is_env_file(path) or is_key_file(path)):
        return bool(_AFTER_A_VALUE.match(part) if before.strip() else _WHOLE_LINE.match(part))
    return False


def _masked_parts(line: str, safe: str) -> Iterator[tuple[str, str]]:
    """What each mask covers, with the visible text before it."""
    *visible, last = safe.split(MASK)
    start, end = 0, len(line) - len(last)
    for before, after in zip(visible, [*visible[1:], None], strict=False):
        start += len(before)
        stop = end if after is None else line.find(after, start + 1)
        if stop < 0:
            stop = end
        yield before, line[start:stop]
        start = stop
