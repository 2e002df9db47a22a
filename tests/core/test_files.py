import resource
import subprocess
import sys

from nitless.core.files import write_atomically


def test_a_link_stays_a_link_and_the_mode_is_kept(tmp_path):
    script, link = tmp_path / "run.sh", tmp_path / "link"
    script.write_bytes(b"old")
    script.chmod(0o750)
    link.symlink_to("run.sh")

    write_atomically(link, b"new")

    assert (link.is_symlink(), script.read_bytes(), script.stat().st_mode & 0o777) == (True, b"new", 0o750)


def test_a_write_that_runs_out_of_room_leaves_the_old_file_and_nothing_else(tmp_path):
    folder = tmp_path / "full"
    folder.mkdir()
    (folder / "a.py").write_bytes(b"old")
    code = "import pathlib, nitless.core.files as f; f.write_atomically(pathlib.Path('a.py'), bytes(9000))"

    result = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=folder,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )

    assert b"File too large: 'a.py'" in result.stderr
    assert [(file.name, file.read_bytes()) for file in folder.iterdir()] == [("a.py", b"old")]
