"""Decide from a snapshot whether a pull request gets a review. Every refusal is a `Reason`."""

from typing import TypeVar

from msgspec import Struct

from nitless.config.layers import SettingsLayers
from nitless.config.loader import Values
from nitless.config.policy import Policy, values_for
from nitless.config.settings import Settings
from nitless.core.events import Labelled
from nitless.core.pulls import Pull, User
from nitless.core.reason import Reason
from nitless.policy.access import is_listed
from nitless.policy.scope import AclLine

S = TypeVar("S", bound=Struct)

SESSION_BRANCHES = "nitless/"
# The operator chose to leave these out. They get a check all the same, which fails under `fail_on`.
FILTERED = frozenset({"own_pull_request", "skip_label", "bot_author", "author_not_allowed", "missing_label"})


class RepoConfig(Struct, frozen=True, kw_only=True):
    """All that the operator set for one repository."""

    policy: Policy
    layers: SettingsLayers
    settings: Settings
    in_scope: bool
    acl: AclLine | None = None
    values: Values = {}

    def of(self, kind: type[S]) -> S:
        """Any other struct of settings that can be set for a repository."""
        return kind(**values_for(kind, self.values))

    def __repr__(self) -> str:
        return "RepoConfig(…)"  # Some values are secrets.


class PullSnapshot(Struct, frozen=True, kw_only=True):
    """A pull request with the facts that decide whether its authors are admitted.

    `trigger_users` holds those of `people` who may ask for reviews. `vouched` is true once such a user added
    `admit_label`.
    """

    pull: Pull
    pusher: User | None = None
    trigger_users: frozenset[str] = frozenset()
    vouched: bool = False

    @property
    def people(self) -> dict[str, User]:
        pushed = self.pusher and self.pusher.login.lower() != self.pull.author.login.lower()
        return {"author": self.pull.author} | ({"pusher": self.pusher} if self.pusher and pushed else {})


OUT_OF_SCOPE = Reason("out_of_scope", "The repository is in neither `repositories` nor the ACL.")
MODE_OFF = Reason("mode_off", "Reviews are turned off for this repository.")
ON_REQUEST = Reason("on_request", "This repository is reviewed only when someone asks.")
OTHER_LABEL = Reason("other_label", "This change of labels does not bear on reviews.")
CLOSED = Reason("pull_request_closed", "The pull request is closed.")


def why_no_automatic_reviews(repo_config: RepoConfig) -> Reason | None:
    if not repo_config.in_scope:
        return OUT_OF_SCOPE
    if repo_config.policy.mode == "off":
        return MODE_OFF
    if repo_config.policy.mode == "on_request":
        return ON_REQUEST
    return None


def why_filtered(pull: Pull, me: User, policy: Policy) -> Reason | None:
    """What keeps a pull request from an automatic review, regardless of anyone's access."""
    if not pull.is_open:
        return CLOSED
    if is_me(pull.author, me) or (pull.head_branch.startswith(SESSION_BRANCHES) and not pull.from_fork):
        return Reason("own_pull_request", "nitless reviews its own work only on request.")
    if pull.is_draft and not policy.review_drafts:
        return Reason("draft", "The pull request is a draft.")
    if pull.author.is_bot and not policy.review_bots:
        return Reason("bot_author", "A bot opened the pull request, and `review_bots` is off.")
    return _why_not_listed(pull, policy)


def why_not_admitted(snapshot: PullSnapshot, repo_config: RepoConfig) -> Reason | None:
    """The author, and whoever pushed the head, must both be allowed."""
    outsiders, label = repo_config.settings.outside_authors, repo_config.policy.admit_label
    for role, user in snapshot.people.items():
        if repo_config.acl and repo_config.acl.denies(user.login):
            return Reason(
                f"outside_{role}", f"The ACL line for {repo_config.acl.pattern} shuts out the {role}, {user.login}."
            )
        if outsiders == "all" or (outsiders == "labelled" and snapshot.vouched and has_label(snapshot.pull, label)):
            continue
        hint = f"A trigger user can add the label {label}." if outsiders == "labelled" else "A trigger user can ask."
        if repo_config.acl and not repo_config.acl.admits(user.login):
            return Reason(
                f"outside_{role}", f"The {role}, {user.login}, is not in the ACL for {repo_config.acl.pattern}. {hint}"
            )
        # An app is nobody's collaborator, but one that pushed to the repository's own branch can write to it.
        is_writing_app = user.is_bot and not snapshot.pull.from_fork and repo_config.settings.allowed_users is None
        if not (repo_config.acl or is_writing_app or user.login in snapshot.trigger_users):
            return Reason(f"outside_{role}", f"The {role}, {user.login}, is not a trigger user. {hint}")
    return None


def why_refused(pull: Pull, policy: Policy) -> Reason | None:
    """Why even a trigger user's request is refused. A draft, or a bot's or outsider's pull request, is no reason."""
    if policy.mode == "off":
        return MODE_OFF
    return _why_not_listed(pull, policy) if pull.is_open else CLOSED


def label_matters(event: Labelled, policy: Policy, last_reason: str | None) -> bool:
    """Whether a change of labels may have ended a skip. Other labels must not start reviews of old work."""
    if not (event.added or event.removed):
        return last_reason in ("skip_label", "missing_label", "outside_author", "outside_pusher")
    opening = {label.lower() for label in (*policy.label_filter, policy.admit_label)}
    added, removed = set(map(str.lower, event.added)), set(map(str.lower, event.removed))
    return bool(opening & added) or policy.skip_label.lower() in removed


def is_me(user: User, me: User) -> bool:
    return user.login.lower() == me.login.lower()


def has_label(pull: Pull, label: str) -> bool:
    return label.lower() in map(str.lower, pull.labels)


def same_commit(one: str, other: str) -> bool:
    """Compares by prefix, since some forges abbreviate commit ids."""
    return bool(one and other) and (one.startswith(other) or other.startswith(one))


def _why_not_listed(pull: Pull, policy: Policy) -> Reason | None:
    if has_label(pull, policy.skip_label):
        return Reason("skip_label", f"The pull request has the label {policy.skip_label}.")
    if policy.allowed_authors is not None and not is_listed(pull.author.login, policy.allowed_authors):
        return Reason("author_not_allowed", f"The author, {pull.author.login}, is not in `allowed_authors`.")
    if missing := [label for label in policy.label_filter if not has_label(pull, label)]:
        return Reason("missing_label", f"The pull request needs these labels: {', '.join(missing)}.")
    return None
