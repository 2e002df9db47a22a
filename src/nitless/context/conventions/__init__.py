"""The team's rule files that apply to the changed files, read from a commit that the change cannot have edited.

`discovery` finds and reads them, `formats` parses each tool's format, and `budget` fits them into the prompt.
"""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from nitless.config.layers import REPO_FILE
from nitless.config.settings import Rule, Settings
from nitless.context.conventions.budget import fit
from nitless.context.conventions.discovery import MAX_FILES, RuleReader
from nitless.context.conventions.formats import nitless_rules
from nitless.core.context import Excerpt, RuleFile
from nitless.core.errors import UsageError
from nitless.core.ignore import matcher, withheld
from nitless.core.text import CHARS_PER_TOKEN
from nitless.git.repo import Repo

MAX_TOKENS = 8000


class Conventions(Struct, frozen=True):
    """The rules to show a model, and what became of each file that applies."""

    excerpts: tuple[Excerpt, ...]
    files: tuple[RuleFile, ...]

    @property
    def whole_paths(self) -> list[str]:
        return [file.path for file in self.files if file.state == "read"]


def load_conventions(repo: Repo, commit: str, paths: Sequence[str], settings: Settings, tokens: int) -> Conventions:
    """With no `paths`, this gives the root's files that apply to every path."""
    reader = RuleReader(repo, commit, settings)
    excerpts, files = fit(reader.read(paths), min(tokens, MAX_TOKENS) * CHARS_PER_TOKEN)
    return Conventions(tuple(excerpts), (*files, *reader.unread.values()))


def all_rules(repo: Repo, commit: str, settings: Settings) -> Iterator[tuple[str, Rule]]:
    """Every `[[rules]]` entry with the folder of its file, for when the changed paths are not yet known."""
    yield from (("", rule) for rule in settings.rules)
    if "rules" in settings.locked:
        return
    is_withheld = withheld(settings.ignore)
    nested = [path for path in repo.entries(commit) if path.endswith(f"/{REPO_FILE}") and not is_withheld(path)]
    for path, (real, text) in repo.read_through_links(commit, nested[:MAX_FILES]).items():
        with suppress(UsageError):  # The review of the agent's work reports a broken file.
            yield from ((posixpath.dirname(path), rule) for rule in nitless_rules(text) if not is_withheld(real))


def rules_for(paths: Sequence[str], rules: Iterable[Rule]) -> list[Rule]:
    return [rule for rule in rules if not rule.paths or any(map(matcher(rule.paths), paths))]
