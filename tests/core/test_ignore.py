from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from nitless.core import ignore
from nitless.core.errors import UsageError
from nitless.core.ignore import matcher, withheld
from tests.command import nitless


def test_threads_can_share_a_matcher():
    matches, paths = matcher(["private/**", "*.lock"]), ["private/a", "src/" + "a" * 300] * 1000
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: [*map(matches, paths)], range(4)))
    assert answers == [[True, False] * 1000] * 4


def test_odd_characters_in_a_pattern_or_a_path_are_matched():
    assert matcher(["[b\0-c]"])("b")
    assert matcher(["private/**"])("private/\udcff")


@pytest.mark.parametrize(
    "glob",
    [
        "*" * 30 + "/x",
        "a" + "*" * 30 + "x",
        "a/***",
        "a\\**",
        "a[[:space:]]x",
        "[[:upper:][:digit:]]x",
        "[![:alpha:]]x",
    ],
)
def test_a_pattern_matches_what_it_matches_in_git(work, glob):
    paths = ["x", "a/b/x", "a x", "a*b", "ab", "Ax", "1x", "a" * 60]
    work.write({".gitignore": glob})
    assert [*filter(matcher([glob]), paths)] == work.git("check-ignore", *paths).split("\n")


@pytest.mark.parametrize("glob", ["*a" * 6, "**/a/" * 6])
def test_a_pattern_that_could_take_hours_is_refused(glob):
    with pytest.raises(UsageError, match="simpler pattern"):
        matcher([glob])


def test_brackets_in_brackets_print_no_python_warning(work):
    work.commit({".nitless.toml": 'ignore = ["app/[[...slug]]/", "[a&&b]"]'})
    work.commit({"app.py": "total = 1\n"})
    result = nitless("review", "--base", "HEAD~1", cwd=work.path)
    assert (result.returncode, "Warning" in result.stderr) == (0, False)


def test_a_pattern_longer_than_any_path_is_refused():
    with pytest.raises(UsageError, match="characters long"):
        matcher(["[^" * 15_000])


def test_the_shortcut_for_source_files_withholds_the_same_files(monkeypatch):
    stems = [
        "",
        ".",
        ".env",
        ".ENV.prod",
        "prod.env",
        "secrets",
        "api_key",
        "id_rsa",
        "kubeconfig",
        "wp-config",
        "auth",
    ]
    folders = ["", "src/", "secrets/", ".aws/", "private/"]
    paths = ["".join(parts) for parts in product(folders, stems, (*ignore._CODE_SUFFIXES, ".php", ".json", ""))]
    with_shortcut = [path for path in paths if withheld(["private/"])(path)]
    monkeypatch.setattr(ignore, "_CODE_SUFFIXES", ())

    assert with_shortcut == [path for path in paths if withheld(["private/"])(path)]
    assert {".env.ts", "private/auth.py"} <= set(with_shortcut)
