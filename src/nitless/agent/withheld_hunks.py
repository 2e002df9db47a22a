"""Remove the diff hunk that comes with a review comment, if no model may see its file."""

import json
import re
from collections.abc import Callable

from msgspec.structs import replace

from nitless.core.sessions import Prompt

_HUNK_FIELD = re.compile(r'"diff_hunk":"(?>[^"\\]|\\.)*+"?')


def without_withheld_hunks(prompt: Prompt, is_withheld: Callable[[str], bool]) -> Prompt:
    """This is done when the turn starts, since only then is the repository's `ignore` known."""
    if prompt.kind == "feedback":
        return replace(prompt, data="\n".join(_in_feedback(row, is_withheld) for row in prompt.data.split("\n")))
    if prompt.thread and prompt.thread.diff_hunk and is_withheld(prompt.thread.path):
        # The thread's text is the place, the hunk and then the comments. A hunk has no empty line.
        place, _, rest = prompt.data.partition("\n\n")
        comments = rest.partition("\n\n")[2] if "\n\n" not in prompt.thread.diff_hunk else ""
        return replace(prompt, data=f"{place}\n\n{comments}".strip())
    return prompt


def _in_feedback(row: str, is_withheld: Callable[[str], bool]) -> str:
    """`row` comes from `FeedbackInput.serialised`."""
    if '"diff_hunk"' not in row:
        return row
    try:
        feedback = json.loads(row)
    except ValueError:  # Masking a secret in the stored text may have broken it.
        return _HUNK_FIELD.sub("", row)
    for comment in feedback["comments"]:
        if is_withheld(comment["path"]):
            comment.pop("diff_hunk", None)
    return json.dumps(feedback, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
