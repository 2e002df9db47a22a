"""A file's diff as bare text, for the prompts that need no line numbers."""

from nitless.core.change import FileDiff
from nitless.core.secrets import redact_hunks


def plain_diff(file: FileDiff) -> str:
    rows = [f"--- {file.old_path}", f"+++ {file.path}"]
    for hunk in redact_hunks(file.hunks, file.path, file.old_path):
        rows += [f"@@ -{hunk.old_start} +{hunk.new_start} @@", *(line.sign + line.text for line in hunk.lines)]
    return "\n".join(rows)
