from concurrent.futures import ThreadPoolExecutor

from nitless.core.ignore import matcher


def test_threads_can_share_a_matcher():
    matches, paths = matcher(["private/**", "*.lock"]), ["private/a", "src/" + "a" * 300] * 1000
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: [*map(matches, paths)], range(4)))
    assert answers == [[True, False] * 1000] * 4


def test_odd_characters_in_a_pattern_or_a_path_are_matched():
    assert matcher(["[b\0-c]"])("b")
    assert matcher(["private/**"])("private/\udcff")
