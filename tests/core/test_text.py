from nitless.core.text import ancestors


def test_a_path_from_a_malformed_tree_has_an_end():
    assert (list(ancestors("a/b/c")), list(ancestors("/a"))) == (["a/b", "a", ""], [""])
