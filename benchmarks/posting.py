"""API calls and CPU time of `nitless review --post`, for a usual pull request and one ten times the size.

Run from the project's root: python -m benchmarks.posting [FORGE ...]
Gitea is real. The other forges, and the model, are fakes that answer at once.
"""

import resource
import sys
import tempfile
from pathlib import Path

from tests.command import review_json
from tests.fakes.bitbucket.cloud import CloudSite
from tests.fakes.bitbucket.datacenter import DataCenterSite
from tests.fakes.github.site import running_github
from tests.fakes.gitlab.site import GitLabSite
from tests.fakes.model import FakeModel, finding, findings
from tests.gitea import running_gitea
from tests.pull_stories import open_pull, push
from tests.repos import WorkTree

FORGES = {
    "github": running_github,
    "gitea": lambda _: running_gitea(),
    "gitlab": GitLabSite.running,
    "bitbucket_cloud": CloudSite.running,
    "bitbucket_datacenter": DataCenterSite.running,
}


def post(pr, model, folder, *flags):
    env = pr.site.env() | model.env() | {"NITLESS_VERIFY": "false", "NITLESS_DATA_DIR": tempfile.mkdtemp(dir=folder)}
    pr.site.calls.clear()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    assert review_json(pr.url, "--post", *flags, env=env, forked=False)["status"] == "complete"
    return f"{len(pr.site.calls)} calls, {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.2f} s"


def measure(site, model, folder, size, *flags):
    """The first review, and that of a push with nothing new."""
    pr = open_pull(site, WorkTree.create(Path(tempfile.mkdtemp(dir=folder), "work")))
    rows = [f"value_{number} = 1 / 0" for number in range(size)]
    push(pr, {"many.py": "\n".join(rows)})
    model.will(findings(*(finding("many.py", number, row) for number, row in enumerate(rows, 1))))
    first = post(pr, model, folder, *flags)
    push(pr, {"README.md": "Statistics.\n"})
    return f"first {first}; next push {post(pr, model, folder, *flags)}"


def main(names):
    for name in names:
        with tempfile.TemporaryDirectory() as folder, FakeModel() as model, FORGES[name](Path(folder, name)) as site:
            for size, *flags in ((5,), (5, "--verdicts"), (50,)):
                print(f"{name}, {size} findings", *flags, "-", measure(site, model, folder, size, *flags), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or FORGES)
