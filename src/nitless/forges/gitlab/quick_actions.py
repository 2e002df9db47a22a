"""GitLab runs a line such as `/merge` in any text that we post, with our rights."""

import re

_COMMAND = re.compile(r"/[^\W\d][\w-]*(?:\s|$)")
_OPENING_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")


def escape_quick_actions(text: str) -> str:
    """Text that renders the same, with no command at the start of any line.

    GitLab's versions disagree on where a code block ends, so none is trusted. A block that holds a command is indented
    whole, fences too, which leaves its content, and so a suggestion, exact.
    """
    lines = text.replace("\r", "").replace("\0", "").strip().split("\n")
    start = 0
    while start < len(lines):
        end = _block_end(lines, start)
        if any(map(_COMMAND.match, lines[start:end])):
            prefix = "\\" if end == start + 1 else " "
            lines[start:end] = [prefix + line for line in lines[start:end]]
        start = end
    # GitLab strips the text, which would undo the indentation of a fence on the first line.
    return ("<!-- -->\n" if lines[0].startswith(" ") else "") + "\n".join(lines)


def _block_end(lines: list[str], start: int) -> int:
    """Past the code block that opens at `start`, or else past that one line."""
    if not (fence := _OPENING_FENCE.match(lines[start])):
        return start + 1
    closing = re.compile(rf" {{0,3}}{fence[1][0]}{{{len(fence[1])},}}[ \t]*")
    return next((n + 1 for n in range(start + 1, len(lines)) if closing.fullmatch(lines[n])), len(lines))
