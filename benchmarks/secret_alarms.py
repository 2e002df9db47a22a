"""List the secret findings on real commits, for a person to judge. No value is printed.

python -m benchmarks.secret_alarms COUNT SEED CLONE...

COUNT commits are drawn at random, as many from each clone.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nitless.analysis.findings.secrets import committed_secrets
from nitless.core.change import Description, Revisions
from nitless.core.errors import GitError
from nitless.core.ignore import IgnoreRules
from nitless.core.secrets import MASK
from nitless.git.diff import read_change
from nitless.git.masked_files import masked_diffs
from nitless.git.repo import Repo


def git(clone: str, *args: str) -> str:
    return subprocess.check_output(["git", "-C", clone, *args], text=True).strip()


def main(number: str, seed: str, *clones: str) -> None:
    commits = findings = added = masked = 0
    seconds = 0.0
    for clone in clones:
        pairs = git(clone, "rev-list", "--parents", "--min-parents=1", "--max-parents=1", "HEAD").splitlines()
        with tempfile.TemporaryDirectory() as folder:
            repo = Repo.create(Path(folder) / "repo")
            objects = git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects")
            (repo.folder / "objects/info/alternates").write_text(f"{objects}\n")
            for head, base in map(str.split, random.Random(seed).sample(pairs, int(number) // len(clones))):
                try:
                    change = read_change(repo, Revisions(base, head, base), Description(), IgnoreRules(()))
                except GitError as error:
                    print(clone, head[:10], "not read:", error)
                    continue
                started = time.process_time()
                found = list(committed_secrets(repo, change))
                seconds += time.process_time() - started
                commits, findings = commits + 1, findings + len(found)
                safe = masked_diffs(repo, change.files)
                hunks = (hunk for file in safe for hunk in file.hunks)
                lines = [line.text for hunk in hunks for line in hunk.lines if line.sign == "+"]
                added, masked = added + len(lines), masked + sum(MASK in line for line in lines)
                for finding in found:
                    print(clone, head[:10], finding.place, finding.title, finding.quote[:100], sep="  ", flush=True)
    print(f"{findings} findings on {commits} commits; {seconds / commits * 1000:.0f} ms of CPU for a commit")
    print(f"{masked:,} of {added:,} added lines hold a mask")


if __name__ == "__main__":
    main(*sys.argv[1:])
