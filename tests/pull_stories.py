"""A small project with two bugs, for stories about a pull request."""

import re

from nitless.publish.markers import visible_text
from tests.fakes.model import finding

FILLER = "".join(f"SETTING_{number} = {number}\n" for number in range(20))
MEAN = "def mean(values):\n    total = sum(values)\n    return total / len(values)\n"
SAFE_MEAN = "def mean(values):\n    total = sum(values)\n    return total / len(values) if values else 0\n"
LAST = "def last(values):\n    count = len(values)\n    return values[count]\n"
SAFE_LAST = LAST.replace("[count]", "[count - 1]")
BASE = {"stats.py": FILLER, "far.py": FILLER, "report.py": "import stats\n\nprint(stats.SETTING_1)\n"}

DIVISION = finding("stats.py", 25, "return total / len(values)", title="Division by zero", severity="high")
INDEX = finding("stats.py", 30, "return values[count]", title="Index is past the end", severity="medium")


def stats(*functions, top=""):
    return top + "\n\n".join([FILLER, *functions])


def open_pull(site, work, base=None, **options):
    work.commit(BASE | (base or {}))
    repo = site.create_repo(work)
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"stats.py": stats(MEAN, LAST)})
    return repo.open_pull(**options)


def push(pr, files):
    pr.repo.work.commit(files)
    pr.push()


def advance_main(pr, files):
    work = pr.repo.work
    work.git("switch", "--quiet", "main")
    work.commit(files)
    pr.repo.push()
    work.git("switch", "--quiet", "topic")


def status(pr):
    [comment] = [each for each in pr.comments() if ":status:" in each.body[:40] and each.author == pr.site.bot]
    return visible_text(comment.body)


def counts(pr):
    return tuple(map(int, re.search(r"(\d+) open\*\*, (\d+) fixed, (\d+) dismissed", status(pr)).groups()))


def ours(pr):
    return [comment for comment in pr.inline() if comment.author == pr.site.bot]


def thread(pr, found):
    [comment] = [comment for comment in ours(pr) if found["title"] in comment.body]
    return comment
