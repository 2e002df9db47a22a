import gc
import tempfile

import pytest

from nitless.config.layers import SettingsLayers
from nitless.git.local import open_clone
from nitless.git.search import files_near
from nitless.git.unpacked import Unpacked
from nitless.net.client import new_client
from nitless.review.pipeline import review_change
from nitless.review.runtime import Runtime
from nitless.review.target import local_target
from tests.fakes.model import calls, error, findings
from tests.sandboxes import eventually


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder for temporary files. A service collects garbage seldom, so nothing may depend on that."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    gc.disable()
    yield folder
    gc.enable()


@pytest.mark.parametrize(("answer", "status"), [(findings(), "complete"), (error(400), "failed")])
async def test_tracing_and_look_ups_share_one_copy_that_ends_with_the_review(
    work, model, scratch, monkeypatch, answer, status
):
    work.commit({"stats.py": "def mean_of(values):\n    return 0\n", "report.py": "print(mean_of([1]))\n"})
    work.commit({"stats.py": "def mean_of(values):\n    return sum(values) / len(values)\n"})
    started, start = [], Unpacked.__init__
    monkeypatch.setattr(Unpacked, "__init__", lambda *args: started.append(args[2]) or start(*args))
    model.will(calls("search", text=r"print\(", regex=True))
    model.always(answer)
    layers = SettingsLayers(above={"base_url": model.url, "api_key": model.key, "model": "m"})

    async with new_client() as http:
        with open_clone(work.path) as clone:
            report = await review_change(
                local_target(clone, layers, "HEAD~1", "HEAD"), Runtime(layers=layers, env={}, http=http)
            )

    assert (report.status, started) == (status, [["stats.py", "report.py"]])
    assert "report.py:1: print(mean_of([1]))" in model.requests[1].text
    await eventually(lambda: not list(scratch.iterdir()))


def test_a_partial_clones_changed_files_can_be_searched_once_they_are_downloaded(work, tmp_path):
    work.commit({"stats.py": "mean = 0\n"})
    work.commit({"stats.py": "mean = 1\n"})
    work.git("config", "uploadpack.allowFilter", "true")
    work.git("clone", "--quiet", "--no-checkout", "--filter=blob:none", work.path.as_uri(), tmp_path / "partial")

    with open_clone(tmp_path / "partial") as clone:
        review = local_target(clone, SettingsLayers(), "HEAD~1", "HEAD")
        files = files_near(review.repo, review.change.revisions.head, review.settings, review.change.files)

    assert (list(files.sizes), files.missing) == (["stats.py"], [])
