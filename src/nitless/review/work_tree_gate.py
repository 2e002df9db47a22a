"""Keep local work from loosening its own gate. Under `fail_on`, settings and rules come from the base."""

from msgspec.structs import replace

from nitless.config.layers import REPO_FILE, RepoFileError, SettingsLayers
from nitless.config.settings import Settings
from nitless.core.change import FileOutcome
from nitless.core.finding import rank
from nitless.core.ignore import IgnoreRules
from nitless.git.repo import Repo
from nitless.review.input import ReviewInput
from nitless.review.repo_settings import settings_at

NOT_APPLIED = (
    f"Under `fail_on`, settings come from the base, so edits to {REPO_FILE} apply once they are merged. "
    "To try them now, commit them and pass that commit to --base."
)
_NEWLY_IGNORED = "only this change lists it under `ignore`; merge that setting first"
_MAX_LISTED = 100


def gate_settings(repo: Repo, base: str, layers: SettingsLayers) -> Settings | None:
    """The base's settings, if they or the operator's set `fail_on`."""
    try:
        settings = settings_at(repo, base, layers).settings
    except RepoFileError:  # The base's settings file is broken, and the work tree may be fixing it.
        settings = layers.operator
    return settings if settings.fail_on else None


def tightened(gate: Settings, own: Settings) -> Settings:
    """The base's settings, with the change's own `fail_on`, `max_cost_usd` and `ignore` where those are stricter."""
    return replace(
        gate,
        fail_on=min(filter(None, (gate.fail_on, own.fail_on)), key=rank),
        max_cost_usd=min(gate.max_cost_usd, own.max_cost_usd),
        ignore=gate.ignore if own.ignore == gate.ignore else (*own.ignore, *gate.ignore),
    )


def with_hidden_files_unread(review: ReviewInput, gate: Settings) -> ReviewInput:
    """Marks as unread the files that the change's `ignore` hides and the base's does not.

    That includes unchanged files, since the change may break the code in them.
    """
    change, ours, theirs = review.change, IgnoreRules(review.settings.ignore), IgnoreRules(gate.ignore)
    if review.settings.ignore == gate.ignore:
        return review

    def is_hidden(path: str) -> bool:
        return ours.reason(path) == "ignored" != theirs.reason(path)

    outcomes = {file.path: file for file in change.left_out}
    hidden = [path for path, file in outcomes.items() if file.reason == "ignored" and is_hidden(path)]
    if any(file.path != REPO_FILE for file in change.files):
        known = outcomes.keys() | {file.path for file in change.files}
        unchanged = (path for path in review.repo.entries(change.revisions.head) if path not in known)
        hidden += list(filter(is_hidden, unchanged))[:_MAX_LISTED]
    outcomes |= {path: FileOutcome(path, "failed", _NEWLY_IGNORED) for path in hidden}
    return replace(review, change=replace(change, left_out=tuple(outcomes.values())))
