"""Admit a GraphQL request only if it is a query that stays inside one repository.

The graph leads everywhere: from a repository to its owner, and from there to all that the token can read.
So a query may descend only through fields that are known to stay inside, and sees only the names of the rest.
"""

from typing import Any, Literal, NoReturn

import msgspec
from msgspec import Struct

from nitless.broker.exchange import Refused
from nitless.broker.graphql_syntax import MAX_DEPTH, Field, Parser

_LISTS = {"nodes", "edges", "node", "pageInfo"}
_INSIDE = _LISTS | {
    *("annotations", "autoMergeRequest", "baseRef", "blame", "branchProtectionRule", "checkRunCountsByState"),
    *("checkRuns", "checkSuite", "checkSuites", "comments", "commit", "commits", "contexts", "defaultBranchRef"),
    *("discussion", "discussions", "entries", "file", "files", "history", "issue", "issueOrPullRequest", "issues"),
    *("label", "labels", "languages", "latestRelease", "latestReviews", "licenseInfo", "mergeCommit", "milestone"),
    *("milestones", "object", "originalCommit", "parents", "potentialMergeCommit", "primaryLanguage", "pullRequest"),
    *("pullRequests", "ranges", "reactionGroups", "ref", "refs", "release", "releaseAssets", "releases", "replies"),
    *("replyTo", "reviewRequests", "reviews", "reviewThreads", "statusCheckRollup", "statusContextCountsByState"),
    *("steps", "target", "tree", "workflow", "workflowRun", "subIssuesSummary", "issueDependenciesSummary"),
}
_BEYOND = _LISTS | {"owner", "user", "organization", "repository", "project", "column", "status", "fieldValueByName"}
_NAMES = {
    *("__typename", "avatarUrl", "databaseId", "date", "email", "endCursor", "hasNextPage", "id", "login", "name"),
    *("nameWithOwner", "number", "optionId", "slug", "state", "title", "totalCount", "url", "aheadBy", "behindBy"),
    *("color", "description"),
}
_NAMED_ONLY = {
    *("app", "assignedActors", "assignees", "author", "authors", "closedByPullRequestsReferences", "committer"),
    *("closingIssuesReferences", "compare", "editor", "enabledBy", "headRef", "headRepository", "mergedBy", "owner"),
    *("headRepositoryOwner", "issueType", "parent", "projectCards", "projectItems", "requestedReviewer", "resolvedBy"),
    *("subIssues", "blockedBy", "blocking", "users"),
}
_ABOUT_THE_API = {"__typename", "__type", "__schema", "rateLimit"}

Place = Literal["root", "inside", "beyond"]


class _Request(Struct, omit_defaults=True):
    query: str
    variables: dict[str, Any] | None = None
    operationName: str | None = None  # noqa: N815


def checked_request(body: bytes, repository: str) -> _Request:
    """Send on what this returns, not `body`, so that the forge reads what we read."""
    try:
        request = msgspec.json.decode(body, type=_Request)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise Refused("That is not a GraphQL request.", 400) from None
    queries, fragments = Parser(request.query).document()
    checker = _Checker(repository, request.variables or {}, fragments)
    for query in queries:
        checker.check(query, "root", 0)
    return request


class _Checker:
    def __init__(self, repository: str, variables: dict[str, Any], fragments: dict[str, list[Field]]) -> None:
        self._repository, self._variables, self._fragments = repository, variables, fragments
        self._done: set[tuple[str, Place]] = set()

    def check(self, fields: list[Field], place: Place, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Refused("The query is nested too deeply.", 400)
        for field in fields:
            if not field.name.startswith("..."):
                if onward := self._onward(field, place):
                    self.check(field.below, onward, depth + 1)
            elif field.name == "...":
                self.check(field.below, place, depth + 1)
            elif (field.name, place) not in self._done:
                self._done.add((field.name, place))
                self.check(self._fragments.get(field.name, []), place, depth + 1)

    def _onward(self, field: Field, place: Place) -> Place | None:
        """Where the field leads, or None if there is nothing below it to check."""
        name = field.name
        if place == "root":
            if name in _ABOUT_THE_API:
                return None
            if name == "viewer":
                return "beyond"
            owner_and_name = [self._text(field.arguments.get(key, [])) for key in ("owner", "name")]
            if name == "repository" and "/".join(owner_and_name).lower() == self._repository.lower():
                return "inside"
            raise Refused(f"A query must start at the repository {self._repository}.")
        if not field.below:
            return None if name in _NAMES or (place == "inside" and name != "tempCloneToken") else _no(name)
        if place == "inside" and name in _INSIDE:
            return "inside"
        return "beyond" if name in (_NAMED_ONLY if place == "inside" else _BEYOND) and _is_plain(field) else _no(name)

    def _text(self, value: list[str]) -> str:
        match value:
            case ["$", variable] if isinstance(given := self._variables.get(variable), str):
                return given
            case [literal] if literal.startswith('"'):
                return literal[1:-1]
        return ""


def _is_plain(field: Field) -> bool:
    """`owner { repository(name: …) }` is a way to another repository. `issue { repository }` only names one."""
    return field.name not in ("repository", "organization", "project") or not field.arguments


def _no(name: str) -> NoReturn:
    raise Refused(f"The field {name[:80]} could lead out of the repository. Leave it out, or use the REST API.")
