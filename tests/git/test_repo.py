"""What a `Repo` keeps between calls never changes what it reads."""


def test_a_branch_is_listed_anew_and_a_commit_stays_as_it_was(work):
    first, second, repo = work.commit({"a.txt": "one\n"}), work.commit({"a.txt": "two\n"}), work.repo

    for commit, text in ((first, "one\n"), (second, "two\n"), (first, "one\n")):
        repo.run("update-ref", "refs/heads/main", commit)
        assert repo.read("main", ["a.txt"]) == repo.read(commit, ["a.txt"]) == {"a.txt": text}


def test_a_file_that_is_too_large_or_missing_from_the_clone_is_left_out(work):
    files = {"small": "one\n", "large": "x" * 100, "missing": "two\n"}
    commit, blob = work.commit(files), work.git("rev-parse", "HEAD:missing")
    (work.path / ".git/objects" / blob[:2] / blob[2:]).unlink()

    assert work.repo.read(commit, ["small", "large"], max_bytes=99) == {"small": "one\n"}
    assert work.repo.read(commit, files).keys() == {"small", "large"}
