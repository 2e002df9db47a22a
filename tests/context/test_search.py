import gc
import os
import random
import re
import shutil
import tempfile

import pytest

from nitless.config.settings import Settings
from nitless.context.lookup_tools import LookupTools
from nitless.git import blob_files, search, unpacked
from nitless.git.search import CommitFiles, Hit, files_near
from nitless.llm.messages import ToolCall


def snapshot(work, files, near=()):
    return CommitFiles(work.repo, work.commit(files), Settings(), near)


def paths(found, term):
    return [hit.path for hit in found.hits[term]]


def test_the_nearest_folders_come_first(work):
    names = ["a/x.py", "m/n/changed.py", "m/n/x.py", "m/x.py", "odd: name\n.py"]

    found = snapshot(work, dict.fromkeys(names, "word\n"), near=["m/n/changed.py"]).grep(["word"])

    assert paths(found, "word") == ["m/n/changed.py", "m/n/x.py", "m/x.py", "a/x.py", "odd: name\n.py"]


def test_terms_are_literal_and_whole_words_unless_asked(work):
    files = snapshot(work, {"a": "valid?(x)\nsubword\na.b[0] \\E é\naxb[0]\n", "binary": b"word\0"})

    found = files.grep(["valid?", "word", "a.b[0] \\E é", "two\nlines", ""])

    assert {term: [hit.line for hit in hits] for term, hits in found.hits.items() if hits} == {
        "valid?": [1],
        "a.b[0] \\E é": [3],
    }
    assert paths(files.grep(["word"], whole_words=False), "word") == ["a"]


def test_a_crowded_term_is_capped_and_does_not_hide_another(work):
    files = {f"f{n}": "common\n" * 30 + "rare\n" for n in range(5)}

    found = snapshot(work, files).grep(["common", "rare"], max_hits=10)

    assert (len(found.hits["common"]), found.crowded) == (10, {"common"})
    assert paths(found, "rare") == list(files)


def test_a_deadline_says_how_many_files_it_left(work):
    found = snapshot(work, {"a": "word\n", "b": "word\n"}).grep(["word"], seconds=0)

    assert (found.hits, found.unsearched) == ({"word": []}, 2)


def test_a_git_without_perl_patterns_still_matches_a_pattern(work, tmp_path, monkeypatch):
    wrapper = tmp_path / "bin" / "git"
    wrapper.parent.mkdir()
    refusal = "echo 'fatal: not compiled with USE_LIBPCRE' >&2; exit 128"
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *--perl-regexp*) {refusal};; esac\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")

    found = snapshot(work, {"a": "subword\nword\n"}).grep_pattern("^wor.", only=bool, max_hits=9, seconds=60)

    assert [hit.line for hit in found.hits["^wor."]] == [2]


def test_every_line_is_found_however_the_files_are_grouped(work, monkeypatch):
    for name, value in {"_FIRST_GROUP_BYTES": 30, "_GROUP_BYTES": 20_000, "_KEPT_GROUPS": 2}.items():
        monkeypatch.setattr(search, name, value)
    monkeypatch.setattr(unpacked, "_BLOCK_BYTES", 5000)
    terms = ["x", "word", "long" * 600]
    pieces = [*terms, "words", "_x", "é", " ", " ", "\n", "\n", "\r\n"]
    draw = random.Random(1)
    texts = {f"f{n:02}": "".join(draw.choices(pieces, k=draw.randrange(25))) for n in range(40)}
    files = snapshot(work, texts | {"f02.dat": b"word\0", "f03.empty": ""})
    lines = [(path, number, line) for path in texts for number, line in enumerate(texts[path].split("\n"), 1)]

    found = files.grep(terms, seconds=60)

    assert not found.unsearched
    for term in terms:
        expected = [Hit(path, at, line[:1000]) for path, at, line in lines if re.search(rf"(?a)\b{term}\b", line)]
        assert found.hits[term] == expected != []
    nearest = files.grep(["word"], seconds=60, nearest_only=True)
    by_pattern = files.grep_pattern(r"\bword\b", only=bool, max_hits=999, seconds=60)
    assert (by_pattern.hits[r"\bword\b"], by_pattern.unsearched) == (nearest.hits["word"], nearest.unsearched)
    assert nearest.hits["word"] and nearest.unsearched


def test_commits_that_are_searched_at_once_unpack_only_what_differs(work, monkeypatch):
    monkeypatch.setattr(blob_files, "_MIN_SHARED_BYTES", 1)
    monkeypatch.setattr(unpacked, "_BLOCK_BYTES", 50)
    draw, repo, texts, held = random.Random(2), work.repo, {}, []
    for count in (30, 3, 3, 0):
        changed = {f"{draw.randrange(4)}/{draw.randrange(9)}": "\nword" * draw.randrange(30) for _ in range(count)}
        known, texts = set(texts.values()), texts | changed
        before = set(blob_files._in_use)
        held.append(files := CommitFiles(repo, work.commit(changed), Settings(), changed))

        expected = [Hit(path, at + 2, "word") for path in files.paths for at in range(texts[path].count("word"))]
        assert files.grep(["word"], seconds=60).hits["word"] == expected
        assert files.grep_pattern("w.rd", only=bool, max_hits=999, seconds=60).hits["w.rd"] == expected
        assert sum(len(file.offsets) for file in set(blob_files._in_use) - before) <= len(set(texts.values()) - known)

    held.clear()
    del files, before
    gc.collect()
    assert not any(file.repo is repo for file in blob_files._in_use)


def test_reviews_that_always_overlap_keep_few_files_open(work, monkeypatch):
    monkeypatch.setattr(blob_files, "_MIN_SHARED_BYTES", 1)
    monkeypatch.setattr(blob_files, "_MAX_SHARED_FILES", 2)
    repo, held = work.repo, []
    for number in range(6):
        held.append(CommitFiles(repo, work.commit({f"{number}.py": f"word {number}\n"}), Settings()))
        assert len(held[-1].grep(["word"], seconds=60).hits["word"]) == number + 1
        del held[:-1]

    assert sum(file.repo is repo for file in blob_files._in_use) <= 3


def test_a_blob_that_goes_missing_puts_no_text_under_another_file_s_name(work):
    files = snapshot(work, {"a": "gone\n", "b": "word\n", "c": "other\n" * 20})
    blob = files.blobs["a"]
    (work.path / ".git/objects" / blob[:2] / blob[2:]).unlink()

    found = files.grep(["word"], seconds=60)

    assert (found.hits["word"], found.unsearched) == ([], 3)


def test_a_pattern_that_runs_out_of_time_leaves_no_partial_copy(work, monkeypatch, tmp_path):
    files = snapshot(work, {"a": "word\n"})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    with pytest.raises(blob_files.SearchFailed, match="took more than"):
        files.grep_pattern("w.rd", only=bool, max_hits=9, seconds=0)

    assert list(tmp_path.glob("nitless-*")) == []


def test_with_no_room_for_temporary_files_every_file_counts_as_unsearched(work, monkeypatch, tmp_path):
    files = snapshot(work, {"a": "word\n", "b": "word\n"})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    assert files.grep(["word"]).unsearched == 2


def test_files_are_shared_only_under_the_same_settings(work):
    commit = work.commit({"a": "word\n", "b": "word\n"})
    repo = work.repo
    held = files_near(repo, commit, Settings(), ())

    assert files_near(repo, commit, Settings(effort="quick"), ()) is held
    assert files_near(repo, commit, Settings(ignore=("b",)), ()).paths == ["a"]


def test_a_model_s_search_keeps_to_the_folder_that_it_names(work):
    commit = work.commit(dict.fromkeys(["src/a.py", "src2/b.py"], "word\n"))

    listing = LookupTools(work.repo, commit, Settings()).run(
        ToolCall("1", "search", '{"text": "word", "folder": "src"}')
    )

    assert listing == "src/a.py:1: word"
