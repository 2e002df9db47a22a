"""Time `nitless review` with an instant model, and optionally another reviewer in the same run.

    python -m benchmarks.review_speed REPO [COMMIT ...] [--runs N] [--peer COMMAND]

With no COMMIT it takes the latest 12 of 250 to 350 changed lines. A commit needs a type checker if one has files
to check, whether or not it is installed. Those commits are timed with it, and summed up apart.
The peer's command gets REPO, BASE, HEAD and the model's URL, and must print `wall_s=SECONDS` on stderr.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess

from benchmarks.processes import run_nitless
from tests.fakes.model import FakeModel, findings

PEER_REPLY = 'review:\n  relevant_tests: "No"\n  key_issues_to_review: []\n  security_concerns: "No"\n'


def time_review(repo: str, commit: str, env: dict[str, str]) -> tuple[float, float, float, int, bool]:
    """Seconds, CPU seconds, peak megabytes and prompt tokens of one whole process, and whether it needed a checker."""
    revisions = ["--base", f"{commit}^", "--head", commit]
    run = run_nitless(["review", "--repo", repo, *revisions, "--format", "json", "--verbose"], env)
    report = json.loads(run.output)
    assert report["status"] in ("complete", "skipped"), report["reason"]
    needs_checker = b"nitless: Running " in run.log
    return run.seconds, run.cpu_seconds, run.megabytes, report["usage"]["prompt_tokens"], needs_checker


def usual_commits(repo: str) -> list[str]:
    log = subprocess.check_output(["git", "-C", repo, "log", "-1000", "--no-merges", "--shortstat", "--format=%x00%h"])
    entries = log.decode().split("\0")[1:]
    return [e.split()[0] for e in entries if 250 <= sum(map(int, re.findall(r"(\d+) (?:ins|del)", e))) <= 350][:12]


def time_peer(peer: str, repo: str, commit: str, url: str) -> float:
    result = subprocess.run(
        [*shlex.split(peer), repo, f"{commit}^", commit, url], capture_output=True, text=True, check=True
    )
    return float(re.findall(r"wall_s=([\d.]+)", result.stderr)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo")
    parser.add_argument("commits", nargs="*")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--peer")
    options = parser.parse_args()
    with FakeModel() as model, FakeModel() as peer_model:
        model.always(findings())
        peer_model.always(PEER_REPLY)
        peer_model.key = peer_model.models = None
        times = {"all commits": [], "with no checker": []}
        for commit in options.commits or usual_commits(options.repo):
            ours, theirs = [], []
            for _ in range(options.runs):
                ours.append(time_review(options.repo, commit, model.env()))
                if options.peer and ours[-1][3]:  # The peer fails on a change with nothing to read.
                    theirs.append(time_peer(options.peer, options.repo, commit, peer_model.env()["NITLESS_BASE_URL"]))
            seconds, cpu, megabytes, tokens, needs_checker = map(statistics.median, zip(*ours, strict=True))
            if tokens:  # A commit with nothing to read would flatter us.
                times["all commits"].append(seconds)
                times["with no checker"] += [] if needs_checker else [seconds]
            row = f"{commit}: {seconds:.2f} s ({cpu:.2f} s of CPU), {megabytes:.0f} MB, {tokens:,.0f} prompt tokens"
            row += ", needs a checker" if needs_checker else ""
            if theirs:
                row += (
                    f"; peer {statistics.median(theirs):.2f} s, {statistics.median(theirs) / seconds:.1f} times as long"
                )
            print(f"{row} (load {os.getloadavg()[0]:.1f})")
    for label, each in times.items():
        if each:
            print(f"{label}: median {statistics.median(each):.2f} s, slowest {max(each):.2f} s, of {len(each)}")


if __name__ == "__main__":
    main()
