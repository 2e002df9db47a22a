"""Real git repositories for tests.

Starting git costs far more than a small command's work. So an empty repository is written, and refs are read, as files.
"""

import os
import re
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
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_AUTHOR_NAME": "author",
    "GIT_AUTHOR_EMAIL": "author@example.invalid",
    "GIT_COMMITTER_NAME": "author",
    "GIT_COMMITTER_EMAIL": "author@example.invalid",
    "LC_ALL": "C",  # Loading another locale nearly doubles the cost of a short command.
}


def init_git_folder(folder, *, bare, config=""):
    for name in ("hooks", "info", "objects/info", "objects/pack", "refs/heads", "refs/tags"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    algorithm = os.environ.get("GIT_DEFAULT_HASH")
    version = f"1\n[extensions]\nobjectFormat = {algorithm}" if algorithm else "0"
    (folder / "config").write_text(f"[core]\nbare = {str(bare).lower()}\nrepositoryformatversion = {version}\n{config}")


def branches_in(git_folder):
    """The commit of each branch, sorted by name."""
    heads, loose = git_folder / "refs/heads", {}
    for file in (Path(folder, name) for folder, _, names in os.walk(heads) for name in names):
        with suppress(FileNotFoundError):  # Git may be deleting or packing it. So the packed ones are read afterwards.
            if file.suffix != ".lock":
                loose[str(file.relative_to(heads))] = file.read_text().strip()
    packed = (git_folder / "packed-refs").read_text() if (git_folder / "packed-refs").exists() else ""
    tips = {name: commit for commit, name in re.findall(r"^(\w+) refs/heads/(.+)$", packed, re.MULTILINE)}
    return dict(sorted((tips | loose).items()))


class WorkTree:
    def __init__(self, path):
        self.path = path

    @classmethod
    def create(cls, path):
        init_git_folder(path / ".git", bare=False)
        return cls(path)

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
        head = (self.path / ".git/HEAD").read_text().strip()
        return (self.path / ".git" / head[5:]).read_text().strip() if head.startswith("ref: ") else head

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
