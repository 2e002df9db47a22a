import random
import subprocess

import pytest

from nitless.git.bundle import MAX_BUNDLE_BYTES, SAVED_REF, BadBundle, repo_with_alternates, unbundle
from nitless.git.repo import Repo


@pytest.fixture
def receive(work, tmp_path):
    """Takes a bundle into a repository that has only the work tree's first commit."""
    base = work.commit({"app.py": "total = 1\n" * 50})
    cache, numbers = Repo.create(tmp_path / "cache"), iter(range(1000))
    cache.run("fetch", "--quiet", str(work.path), "HEAD:refs/base")

    def receive(path, **options):
        repo = repo_with_alternates(tmp_path / f"host-{next(numbers)}", cache)
        return unbundle(repo, path, lambda commit: bool(cache.commit(commit)), **options), cache

    receive.base = base
    return receive


def bundled(work, commit, base, delta_depth=0):
    work.git("update-ref", SAVED_REF, commit)
    path = work.path.with_name("work.bundle")
    work.git("-c", f"pack.depth={delta_depth}", "bundle", "create", "--quiet", path, SAVED_REF, f"^{base}")
    return path


def test_work_arrives_and_stays_out_of_the_cache(work, receive):
    head, files = work.commit({"a": "a"}), work.commit({"b": "b"})
    found, cache = receive(bundled(work, files, receive.base))
    assert (found.files, found.head, found.bases) == (files, head, (receive.base,))
    assert cache.commit(head) is None


def test_a_damaged_bundle_is_refused_or_gives_the_same_work(work, receive):
    path = bundled(work, work.commit({"app.py": "total = 1\n" * 49}), receive.base)
    whole, expected, dice, refused = path.read_bytes(), receive(path)[0], random.Random(1), 0
    for place in dice.sample(range(len(whole)), 25):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert receive(path)[0] == expected
            except BadBundle:
                refused += 1
    assert refused > 40


def test_a_delta_against_the_hosts_own_file_is_resolved_only_in_a_stored_bundle(work, receive):
    files = work.commit({"app.py": "total = 1\n" * 49})
    path = bundled(work, files, receive.base, delta_depth=1)
    with pytest.raises(BadBundle, match="unresolved delta"):
        receive(path)
    assert receive(path, is_stored=True)[0].files == files


def test_a_bundle_over_2_gib_is_refused_unread(tmp_path, receive):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_BUNDLE_BYTES + 1)
    with pytest.raises(BadBundle, match="over 2 GiB"):
        receive(tmp_path / "huge")


def test_work_on_a_commit_that_the_forge_lacks_is_refused(work, receive):
    private = work.commit({"a": "a"})
    with pytest.raises(BadBundle, match="which the forge does not have"):
        receive(bundled(work, work.commit({"b": "b"}), private))


def tree_of(work, listing):
    return subprocess.run(
        ["git", "mktree"], input=listing, cwd=work.path, capture_output=True, text=True
    ).stdout.strip()


def test_a_few_trees_that_name_billions_of_files_are_refused(work, receive):
    tree = work.git("rev-parse", "HEAD^{tree}")
    for _ in range(10):
        tree = tree_of(work, "".join(f"040000 tree {tree}\t{name * 50}\n" for name in "0123456789"))
    with pytest.raises(BadBundle, match="too many files"):
        receive(bundled(work, work.git("commit-tree", tree, "-p", "HEAD", "-m", "Many"), receive.base))


def test_a_tree_that_holds_a_git_folder_is_refused(work, receive):
    listing = f"040000 tree {work.git('rev-parse', 'HEAD^{tree}')}\t.git\n"
    tree = tree_of(work, listing)
    with pytest.raises(BadBundle, match="corrupt"):
        receive(bundled(work, work.git("commit-tree", tree, "-p", "HEAD", "-m", "Trap"), receive.base))
