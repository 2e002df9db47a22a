"""Read a commit's `.nitless.toml`. A mistake there stops all work, except the review of a change that fixes it."""

from itertools import takewhile

from msgspec.structs import replace

from nitless.config.layers import REPO_FILE, RepoFileError, ResolvedSettings, SettingsLayers
from nitless.config.loader import is_too_costly
from nitless.config.settings import Settings
from nitless.config.toml_lines import statements
from nitless.core.change import Revisions
from nitless.core.errors import NitlessError
from nitless.core.text import clip, decode
from nitless.git.repo import Repo


class BrokenSettings(NitlessError):
    """The branch that gives the settings has a mistake in them. Whoever started the work did nothing wrong."""

    def __init__(self, error: RepoFileError) -> None:
        super().__init__(
            f"{error} Until the default branch has a valid file, nothing is sent to a model. "
            f"Repair it in a pull request that changes only {REPO_FILE}, then ask again."
        )


def settings_at(repo: Repo, commit: str, layers: SettingsLayers) -> ResolvedSettings:
    """Raises RepoFileError. A file that is there and cannot be read is a mistake too."""
    if REPO_FILE not in repo.entries(commit, [REPO_FILE]):
        return layers.resolve(None)
    if found := repo.read_through_links(commit, [REPO_FILE]):
        return layers.resolve(found[REPO_FILE][1])
    why = "it is too large, a folder, or a link to no file in the repository"
    raise RepoFileError(f"{REPO_FILE} cannot be read: {why}. Make it a plain file.")


def problems_at(repo: Repo, commit: str, layers: SettingsLayers) -> tuple[str, ...]:
    try:
        return settings_at(repo, commit, layers).refusals
    except RepoFileError as error:
        return error.mistakes


def settings_for_repair(
    repo: Repo, revisions: Revisions, config: str, layers: SettingsLayers
) -> tuple[Settings, str] | None:
    """The settings and a notice, if the change repairs the broken file of the commit `config` and does nothing else.

    Neither version of the file can be trusted, so the operator's settings hold, with no model and no code run.
    """
    real, broken = repo.read_through_links(config, [REPO_FILE]).get(REPO_FILE, (REPO_FILE, ""))
    listing = repo.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", revisions.base, revisions.head)
    changed = set(decode(listing).split("\0")[:-1])
    is_for_that_branch = revisions.rules == config
    if not (is_for_that_branch and changed <= {REPO_FILE, real} and _valid_at(repo, revisions.base, layers) is None):
        return None
    if (repaired := _valid_at(repo, revisions.head, layers)) is None:
        return None
    operator = layers.operator
    settings = replace(
        operator,
        model="none",
        screening_model=None,
        engine="builtin",
        prompts_repository=None,
        checks=(),
        prove=False,
        auto_approve=False,
        priority_docs=(),
        trace_related_files=False,
        fail_on=operator.fail_on or repaired.fail_on,
    )
    notice = f"This change repairs {REPO_FILE}. The new file is valid. No model has read it, so read it yourself."
    _, text = repo.read_through_links(revisions.head, [REPO_FILE]).get(REPO_FILE, ("", ""))
    if keys := _changed_keys(broken, text):
        notice += f" It sets, changes or removes: {clip(', '.join(keys), 200)}."
    return settings, notice


def _valid_at(repo: Repo, commit: str, layers: SettingsLayers) -> Settings | None:
    try:
        return settings_at(repo, commit, layers).settings
    except RepoFileError:
        return None


def _changed_keys(before: str, after: str) -> list[str]:
    """The settings whose values differ. They are reported, so that a repair cannot drop `fail_on` unnoticed."""
    old, new = _readable_values(before), _readable_values(after)
    return [key for key in old | new if old.get(key) != new.get(key)]


def _readable_values(text: str) -> dict[str, object]:
    if is_too_costly(text):
        return {}
    top = takewhile(lambda statement: not statement.is_header, statements(text))
    return {key: value for statement in top for key, value in statement.parsed().items()}
