from nitless.checks.checkers.checker import Job
from nitless.checks.checkers.languages.go import GOPLS


def test_no_manifest_of_the_change_reaches_gopls(tmp_path):
    tree, paths = tmp_path / "tree", ["go.mod", "app/go.mod", "app/nitless_probe/go.mod"]
    for path in paths:
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_text("module shop\n\nreplace other => ../outside\n")
    command = GOPLS.command(
        Job(program=tmp_path, tree=tree, scratch=tmp_path, cache=tmp_path, project="app", files=[], paths=paths)
    )
    assert {(tree / path).read_text().partition("\ngo ")[0] for path in paths} == {"module shop"}
    assert not any("replace" in (tree / path).read_text() for path in paths)
    assert command.env["GOWORK"] == "off"
