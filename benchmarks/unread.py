"""Count the real commits whose review would leave a file unread at default settings. No model is asked.

python -m benchmarks.unread COUNT CLONE...
"""

import sys
from collections import Counter
from pathlib import Path

from nitless.config.settings import Settings
from nitless.context.layout.numbered_lines import diff_rows
from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.core.text import decode, estimate_tokens
from nitless.git.diff import read_change
from nitless.git.local import open_clone
from nitless.git.masked_files import masked_diffs, masks_new_code

USD_PER_MILLION_TOKENS = 5
OVERHEAD = 2  # Instructions, related code and answers may cost as much again as the diff.


def main(number: str, *clones: str) -> None:
    settings, tally = Settings(), Counter[str]()
    affordable = settings.max_cost_usd / USD_PER_MILLION_TOKENS * 10**6 / OVERHEAD
    for folder in clones:
        with open_clone(Path(folder)) as clone:
            log = clone.repo.run("log", "--first-parent", f"-{number}", "--format=%H %P", clone.commit("HEAD"))
            for head, base, *_ in (row.split() for row in decode(log).splitlines() if " " in row.strip()):
                revisions = Revisions(base, head, base)
                change = read_change(
                    clone.repo, revisions, Description(), IgnoreRules(()), max_lines=settings.max_diff_lines
                )
                sizes = [(file, estimate_tokens("\n".join(diff_rows(file)))) for file in change.files]
                tokens = sum(size for _, size in sizes)
                low = sum(size for file, size in sizes if file.is_low_priority)
                unread = [f"{file.path} ({file.reason})" for file in change.left_out if file.state == "failed"]
                masked = zip(change.files, masked_diffs(clone.repo, change.files), strict=True)
                unread += (f"{file.path} (masked code)" for file, safe in masked if masks_new_code(file, safe))
                tally.update(
                    {
                        "commits": 1,
                        "with an unread file": bool(unread),
                        "past the cap": tokens > affordable,
                        "red": bool(unread) or tokens > affordable,
                        "with a low-priority file": bool(low),
                        "diff tokens": tokens,
                        "low-priority tokens": low,
                    }
                )
                if unread or tokens > affordable:
                    print(folder, head[:10], f"{tokens:,} tokens", *unread[:3], flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main(*sys.argv[1:])
