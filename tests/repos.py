"""Real git repositories for tests."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.git.diff import read_change
from nitless.git.repo import Repo

GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "'maintenance.auto=false' 'receive.autogc=false' 'core.fsync=none'",
    "GIT_AUTHOR_NAME": "author",
    "GIT_AUTHOR_EMAIL": "author@example.invalid",
    "GIT_COMMITTER_NAME": "author",
    "GIT_COMMITTER_EMAIL": "author@example.invalid",
    "LC_ALL": "C",  # Loading another locale nearly doubles the cost of a short command.
}


class WorkTree:
    def __init__(self, path):
        self.path = path

    @classmethod
    def create(cls, path):
        path.mkdir(parents=True)
        tree = cls(path)
        tree.git("init", "--quiet", "--initial-branch=main")
        return tree

    def git(self, *args):
        result = subprocess.run(["git", *map(str, args)], cwd=self.path, env=os.environ | GIT_ENV, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode().strip()

    def write(self, files):
        """Text or bytes by path. None deletes."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files=None, message="Change"):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    @property
    def repo(self):
        repo = Repo.create(self.path.with_name(f"{self.path.name}.borrower"))
        (repo.folder / "objects/info/alternates").write_text(f"{self.path / '.git/objects'}\n")
        return repo

    def change(self, before, after, ignore=()):
        """Commit both sets of files and read the change between them."""
        base, head = self.commit(before), self.commit(after)
        return read_change(self.repo, Revisions(base, head, base), Description(), IgnoreRules(ignore))


def readers_in(folder):
    """The processes that run in a folder, or below it."""
    pids = []
    for link in (process / "cwd" for process in Path("/proc").iterdir() if process.name.isdigit()):
        with suppress(OSError):
            pids += [int(link.parent.name)] if link.readlink().is_relative_to(folder) else []
    return pids
