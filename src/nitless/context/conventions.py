"""The team's written conventions and rules that apply to the changed files."""

import posixpath
from collections.abc import Iterable, Sequence

from nitless.analysis.paths import spellings
from nitless.config.settings import Rule, Settings
from nitless.core.context import Excerpt
from nitless.core.ignore import matcher, withheld
from nitless.core.text import CHARS_PER_TOKEN, ancestors
from nitless.git.repo import Repo

MAX_TOKENS = 8000
CUT_NOTE = "\n[The rest of this file is left out.]"
OTHER_TOOLS_FILES = ("CLAUDE.md", ".github/copilot-instructions.md", ".cursor/BUGBOT.md", ".colony/conventions.md")


def load_conventions(repo: Repo, commit: str, paths: Sequence[str], settings: Settings, tokens: int) -> list[Excerpt]:
    """The root's conventions file and the nearest above each path. Where there is none, other tools' rule files."""
    if not settings.conventions_file:
        return []
    names = spellings(settings.conventions_file)
    chains = [list(ancestors(path)) for path in paths]
    folders = {"", *(folder for chain in chains for folder in chain)}
    candidates = {folder: [posixpath.join(folder, name) for name in names] for folder in folders}
    others = [spelling for path in OTHER_TOOLS_FILES for spelling in spellings(path)]
    found = repo.read_through_links(commit, [*others, *(path for group in candidates.values() for path in group)])
    ignored = withheld(settings.ignore)
    found = {path: file for path, file in found.items() if file[1].strip() and not (ignored(path) or ignored(file[0]))}
    chosen = [path for path in candidates[""] if path in found][:1]
    for chain in chains:
        nearest = [path for folder in chain for path in candidates[folder] if path in found][:1]
        chosen += nearest or [path for path in others if path in found]
    return list(_fit(dict(found[path] for path in chosen), min(tokens, MAX_TOKENS) * CHARS_PER_TOKEN))


def rules_for(paths: Sequence[str], rules: Iterable[Rule]) -> list[Rule]:
    return [rule for rule in rules if not rule.paths or any(map(matcher(rule.paths), paths))]


def _fit(texts: dict[str, str], room: int) -> Iterable[Excerpt]:
    """Short files stay whole, and the long ones share what is left."""
    for index, (path, text) in enumerate(sorted(texts.items(), key=lambda item: len(item[1]))):
        share = room // (len(texts) - index)
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").strip()
        room -= min(len(text), share)
        yield Excerpt("conventions", path, "conventions", text if len(text) <= share else text[:share] + CUT_NOTE)
