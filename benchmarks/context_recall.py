"""Replay real commits with their edit to one calling file left out. Is the line shown, and is it reported?

    python -m benchmarks.context_recall CASES_EACH CLONE... [--confirm COMMAND]

A case is a commit that removes a function or changes its number of parameters, and edits a call in another file.
Patterns pick the cases, not our parser, so some break nothing: the new parameter may be optional.

COMMAND is a compiler with the project's dependencies. A shell runs it in a checkout, with the calling file in $FILE.
It confirms a case if it has an error at the call that the commit's parent does not have.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.with_checkers import with_checkers
from nitless.checks.checkers.tree import Side, Tree
from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.git.diff import read_change
from nitless.git.local import open_clone
from nitless.git.search import CommitFiles

BEFORE = "2026-07-01"  # So that a newer clone gives the same cases.
COMMITS = 2500
CALL_LINES = 6
MAX_PATCH_CHARS = 40_000
ENDINGS = ("py", "js", "ts", "go", "rs", "java", "kt", "c", "h", "cc", "cpp", "cs", "rb", "php", "swift")
KEYWORD_FIRST = r"\s*(?:[\w()@]+ )*(?:fn|fun|func|def|function) (?:\([^)]*\) )?(?:self\.)?(\w{5,})"
TYPE_FIRST = r"(?:\s*(?:public|internal|protected)|[A-Za-z]\w+) [\w<>\[\]:*&?, ]*?\b(\w{5,})"
PARAMETERS = r"\((?:[\w:<>]+[*&]? [*&]*\w|\)|void)"
DEFINITION = re.compile(rf"(?!\s*(?:return|new|await|else|throw)\b)(?:{KEYWORD_FIRST}|{TYPE_FIRST}{PARAMETERS})")


def patches(repo, head):
    """Each commit, newest first, with the deleted lines (by number) and added lines of each file that it modifies."""
    options = [f"--before={BEFORE}", f"-{COMMITS}", "--no-merges", "--no-renames", "--diff-filter=M", "-pU0"]
    command = ["git", "log", *options, "--format=%x00%H", head, "--", *(f"*.{ending}" for ending in ENDINGS)]
    with subprocess.Popen(command, env=repo.env, stdout=subprocess.PIPE, errors="replace") as git:
        commit, rows = None, []
        for row in git.stdout:
            if row.startswith("\0"):
                if commit and sum(map(len, rows)) <= MAX_PATCH_CHARS:
                    yield commit, edits(rows)
                commit, rows = row[1:].strip(), []
            else:
                rows.append(row.rstrip("\n"))


def edits(rows):
    files, deleted, added, number = {}, {}, [], 0
    for row in rows:
        if row.startswith("+++ b/"):
            deleted, added = files[row[6:].strip()] = {}, []
        elif hunk := re.match(r"@@ -(\d+)", row):
            number = int(hunk[1])
        elif row.startswith("-") and not row.startswith("--- a/"):
            deleted[number] = row[1:]
            number += 1
        elif row.startswith("+"):
            added.append(row[1:])
    return {path: ({n: text for n, text in old.items() if text not in new}, new) for path, (old, new) in files.items()}


def defined(lines):
    return {found[1] or found[2]: line for line in lines if (found := DEFINITION.match(line))}


def parameter_count(line, name):
    """None if the list does not end on this line."""
    text = line.partition(name)[2]
    while (shorter := re.sub(r"(?<=\()([^()]*)\([^()]*\)", r"\1", text)) != text:
        text = shorter
    found = re.match(r"(?:<[^()]*>)?\(([^()]*)\)", text)
    return found and len(re.findall(r"[^,]+", found[1]))


def forgotten_call(files):
    """A file to leave out, and its lines that use what changed in another."""
    now = defined(line for _, added in files.values() for line in added)
    homes = {}
    for path, (deleted, _) in files.items():
        for name, line in defined(deleted.values()).items():
            counts = {parameter_count(text, name) for text in (line, now.get(name, ""))}
            if name not in now or (len(counts - {None}) == 2 and now[name].count("=") <= line.count("=")):
                homes[name] = path
    for path, (deleted, added) in files.items():
        names = [name for name in homes if name in now or not re.search(rf"\b{name}\b", "\n".join(added))]
        if names and path not in homes.values():
            opening = "" if path.endswith(".rb") else r"\("
            call = re.compile(rf"(?!\s*(?://|#|\*)).*\b(?:{'|'.join(names)})\b{opening}")
            sites = {number: text for number, text in deleted.items() if len(text.strip()) > 20 and call.match(text)}
            if sites and not defined(sites.values()):
                return path, sites
    return None


def replay(repo, commit, left_out):
    base = repo.commit(f"{commit}^")
    entry = repo.entries(base, [left_out])[left_out]
    repo.run("read-tree", commit)
    repo.run("update-index", "--cacheinfo", f"{entry.mode},{entry.blob},{left_out}")
    tree = repo.run("write-tree").decode().strip()
    author = ("-c", "user.name=author", "-c", "user.email=author@example.invalid")
    head = repo.run(*author, "commit-tree", tree, "-p", base, "-m", "Replay").decode().strip()
    return read_change(repo, Revisions(base, head, base), Description(), IgnoreRules(()))


def reports(findings, path, lines):
    return any(
        place.file == path and place.line in lines for finding in findings for place in (finding, *finding.sites)
    )


def compiler_errors(repo, commit, path, command):
    """The messages by line."""
    with tempfile.TemporaryDirectory() as folder:
        Tree(repo, Path(folder)).switch_to(Side(CommitFiles(repo, commit, Settings()).blobs), ())
        env = os.environ | {"FILE": path}
        done = subprocess.run(["sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True, check=False)
    errors = re.findall(rf"(?m)^(?:\./)?{re.escape(path)}[:(](\d+)\S* (?!warning|note)(.*)", done.stdout + done.stderr)
    return {int(line): message for line, message in errors}


def confirmed_error(repo, change, path, sites, command):
    """A compiler may report a call at its last line, or report only the import of its function."""
    after = compiler_errors(repo, change.revisions.head, path, command)
    called = set(re.findall(r"(\w{5,})\(", " ".join(sites.values())))
    near = [line for line in after if any(0 <= line - site < CALL_LINES for site in sites)]
    near += [line for line in after if line < min(sites) and called.intersection(re.findall(r"\w+", after[line]))]
    before = compiler_errors(repo, change.revisions.base, path, command) if near else {}
    return next((f"{line}: {after[line]}" for line in near if line not in before), "")


def measure(folder, wanted, command):
    """For each case: whether a site is shown, traced, reported and confirmed; and the excerpts' tokens."""
    with open_clone(folder) as clone:
        for commit, files in patches(clone.repo, clone.commit("HEAD")):
            if not (case := forgotten_call(files)):
                continue
            path, sites = case
            change = replay(clone.repo, commit, path)
            context = gather_context(clone.repo, change, Settings(), 300_000)
            checked = with_checkers(clone.repo, change, context)
            excerpts = [excerpt for part in context.parts for excerpt in part.excerpts]
            rows = [row for excerpt in excerpts if excerpt.path == path for row in excerpt.text.split("\n")]
            is_shown = any(row.startswith(f"{number} ") for number in sites for row in rows)
            is_traced, is_reported = (reports(found.findings, path, sites) for found in (context, checked))
            proof = confirmed_error(clone.repo, change, path, sites, command) if command else ""
            if not (is_reported and is_shown):
                errors = [f"{error.line}: {error.message}" for error in checked.evidence if error.path == path]
                errors += [f"reported {found.place}" for found in checked.findings if found.file == path]
                what = f"{'' if is_reported else 'not reported '}{'' if is_shown else 'not shown '}"
                notes = (*errors[:2], *checked.gaps, proof and f"CONFIRMED {proof}")
                print(f"  {what}{commit[:9]} {path} {list(sites)}", *notes, flush=True)
            yield is_shown, is_traced, is_reported, bool(proof), sum(len(excerpt.text) for excerpt in excerpts) // 4
            wanted -= 1
            if not wanted:
                return


def report(name, results):
    if results:
        shown, traced, reported, confirmed, tokens = zip(*results, strict=True)
        counts = f"{len(results)} cases, {sum(shown)} shown, {sum(reported)} reported ({sum(traced)} by tracing alone)"
        both = sum(map(all, zip(reported, confirmed, strict=True)))
        counts += f", {both} reported of {sum(confirmed)} confirmed"
        print(f"{name}: {counts}, median {statistics.median(tokens):,.0f} tokens", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", type=int)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--confirm")
    options = parser.parse_args()
    everything = []
    for name in options.clones:
        results = list(measure(name, options.cases, options.confirm))
        report(name, results)
        everything += results
    report("All", everything)
