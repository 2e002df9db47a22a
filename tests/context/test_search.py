import os
import shutil

from nitless.config.settings import Settings
from nitless.context.lookup_tools import LookupTools
from nitless.git.search import CommitFiles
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


def test_a_git_without_perl_patterns_still_searches(work, tmp_path, monkeypatch):
    wrapper = tmp_path / "bin" / "git"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *--perl-regexp*) exit 128;; esac\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")

    found = snapshot(work, {"a": "subword\nword\n"}).grep(["word", "x.y"])

    assert [hit.line for hit in found.hits["word"]] == [2]


def test_a_model_s_search_keeps_to_the_folder_that_it_names(work):
    commit = work.commit(dict.fromkeys(["src/a.py", "src2/b.py"], "word\n"))

    listing = LookupTools(work.repo, commit, Settings()).run(
        ToolCall("1", "search", '{"text": "word", "folder": "src"}')
    )

    assert listing == "src/a.py:1: word"
