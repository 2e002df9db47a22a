"""Admit a GraphQL request only if it is a query that stays inside one repository.

The graph leads everywhere: from a repository to its owner, and from there to all that the token can read.
So a query may descend only through fields that are known to stay inside, and sees only the names of the rest.
"""

import re
from collections import defaultdict
from typing import Any, Literal

import msgspec
from graphql import GraphQLError, language, strip_ignored_characters
from msgspec import Struct

from nitless.broker.exchange import RequestRefused

_MAX_QUERY_CHARS = 100_000
_MAX_DEPTH = 40
_AMBIGUOUS = re.compile(r'"""|[\x00-\x08\x0b\x0c\x0e-\x1f]')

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

QueryScope = Literal["root", "inside", "beyond", "schema"]


class _Request(Struct, omit_defaults=True, rename="camel"):
    query: str
    variables: dict[str, Any] | None = None
    operation_name: str | None = None


def checked_request(body: bytes, repository: str) -> bytes:
    """Send on what this returns, not `body`, so that the forge reads what we read."""
    try:
        request = msgspec.json.decode(body, type=_Request)
        request.query = _plain(request.query)
        _Checker(repository, request.variables or {}).check_document(language.parse(request.query, no_location=True))
        return msgspec.json.encode(request)
    except GraphQLError as error:
        raise RequestRefused(f"The query could not be read. {error.message[:200]}", 400) from None
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeError):
        raise RequestRefused("That is not a GraphQL request.", 400) from None


def _plain(query: str) -> str:
    """Parsers differ on where a comment, a block string or a string with control characters ends."""
    if len(query) > _MAX_QUERY_CHARS:
        raise RequestRefused(f"A query may hold at most {_MAX_QUERY_CHARS:,} characters.", 413)
    if _AMBIGUOUS.search(query):
        raise RequestRefused("Write the query without block strings or control characters.", 400)
    return strip_ignored_characters(query)


class _Checker:
    def __init__(self, repository: str, variables: dict[str, Any]) -> None:
        self._repository, self._variables = repository, variables
        self._fragments: dict[str, list[language.SelectionSetNode]] = defaultdict(list)
        self._checked_fragments: set[tuple[str, QueryScope]] = set()

    def check_document(self, document: language.DocumentNode) -> None:
        queries = []
        for definition in document.definitions:
            match definition:
                case language.FragmentDefinitionNode():
                    self._fragments[definition.name.value].append(definition.selection_set)
                case language.OperationDefinitionNode(operation=language.OperationType.QUERY):
                    queries.append(definition.selection_set)
                case _:
                    raise RequestRefused("Only GraphQL queries pass. The forge is read-only from a sandbox.")
        for query in queries:
            self._check(query, "root", 0)

    def _check(self, selections: language.SelectionSetNode, place: QueryScope, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise _too_deep()
        for selection in selections.selections:
            match selection:
                case language.FieldNode():
                    onward = self._onward(selection, place)
                    if selection.selection_set:
                        self._check(selection.selection_set, onward, depth + 1)
                case language.InlineFragmentNode():
                    self._check(selection.selection_set, place, depth + 1)
                case language.FragmentSpreadNode() if (selection.name.value, place) not in self._checked_fragments:
                    self._checked_fragments.add((selection.name.value, place))
                    for fragment in self._fragments[selection.name.value]:
                        self._check(fragment, place, depth + 1)

    def _onward(self, field: language.FieldNode, place: QueryScope) -> QueryScope:
        """Where the field leads. Raises if that could be out of the repository."""
        name = field.name.value
        if place == "schema":
            return "schema"
        if place == "root":
            return self._start(field)
        if not field.selection_set:
            if name in _NAMES or (place == "inside" and name != "tempCloneToken"):
                return place
        elif place == "inside" and name in _INSIDE:
            return "inside"
        elif name in (_NAMED_ONLY if place == "inside" else _BEYOND) and not _picks_another(field):
            return "beyond"
        raise RequestRefused(
            f"The field {name[:80]} could lead out of the repository. Leave it out, or use the REST API."
        )

    def _start(self, field: language.FieldNode) -> QueryScope:
        name = field.name.value
        if name in _ABOUT_THE_API:
            return "schema"
        if name == "viewer":
            return "beyond"
        asked_for = f"{self._argument(field, 'owner')}/{self._argument(field, 'name')}"
        if name == "repository" and asked_for.lower() == self._repository.lower():
            return "inside"
        raise RequestRefused(f"A query must start at the repository {self._repository}.")

    def _argument(self, field: language.FieldNode, name: str) -> str:
        """Empty unless it is given once, as text."""
        match [argument.value for argument in field.arguments or () if argument.name.value == name]:
            case [language.StringValueNode(value=text)]:
                return text
            case [language.VariableNode(name=variable)]:
                given = self._variables.get(variable.value)
                return given if isinstance(given, str) else ""
        return ""


def _picks_another(field: language.FieldNode) -> bool:
    """`owner { repository(name: …) }` is a way to another repository. `issue { repository }` only names one."""
    return field.name.value in ("repository", "organization", "project") and bool(field.arguments)


def _too_deep() -> RequestRefused:
    return RequestRefused(f"A query may be nested at most {_MAX_DEPTH} levels deep.", 400)
