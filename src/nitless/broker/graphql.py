"""Allow a GraphQL request only if it is a query that stays inside one repository.

From a repository, a query could reach its owner, and from there all that the token can read. So it may descend
only through fields known to stay inside. Of objects outside, it may read only identifying fields such as names.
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

_PAGING_FIELDS = {"nodes", "edges", "node", "pageInfo"}
_INSIDE_FIELDS = _PAGING_FIELDS | {
    *("annotations", "autoMergeRequest", "baseRef", "blame", "branchProtectionRule", "checkRunCountsByState"),
    *("checkRuns", "checkSuite", "checkSuites", "comments", "commit", "commits", "contexts", "defaultBranchRef"),
    *("discussion", "discussions", "entries", "file", "files", "history", "issue", "issueOrPullRequest", "issues"),
    *("label", "labels", "languages", "latestRelease", "latestReviews", "licenseInfo", "mergeCommit", "milestone"),
    *("milestones", "object", "originalCommit", "parents", "potentialMergeCommit", "primaryLanguage", "pullRequest"),
    *("pullRequests", "ranges", "reactionGroups", "ref", "refs", "release", "releaseAssets", "releases", "replies"),
    *("replyTo", "reviewRequests", "reviews", "reviewThreads", "statusCheckRollup", "statusContextCountsByState"),
    *("steps", "target", "tree", "workflow", "workflowRun", "subIssuesSummary", "issueDependenciesSummary"),
}
_OUTSIDE_FIELDS = _PAGING_FIELDS | {
    "owner",
    "user",
    "organization",
    "repository",
    "project",
    "column",
    "status",
    "fieldValueByName",
}
_IDENTIFYING_FIELDS = {
    *("__typename", "avatarUrl", "databaseId", "date", "email", "endCursor", "hasNextPage", "id", "login", "name"),
    *("nameWithOwner", "number", "optionId", "slug", "state", "title", "totalCount", "url", "aheadBy", "behindBy"),
    *("color", "description"),
}
_EXIT_FIELDS = {
    *("app", "assignedActors", "assignees", "author", "authors", "closedByPullRequestsReferences", "committer"),
    *("closingIssuesReferences", "compare", "editor", "enabledBy", "headRef", "headRepository", "mergedBy", "owner"),
    *("headRepositoryOwner", "issueType", "parent", "projectCards", "projectItems", "requestedReviewer", "resolvedBy"),
    *("subIssues", "blockedBy", "blocking", "users"),
}
_META_FIELDS = {"__typename", "__type", "__schema", "rateLimit"}
_FILE_CONTENT = {"Blob", "diffHunk"}  # The type and the field that hold a file's text, which may be hidden.

QueryScope = Literal["root", "inside", "outside", "schema"]


class _Request(Struct, omit_defaults=True, rename="camel"):
    query: str
    variables: dict[str, Any] | None = None
    operation_name: str | None = None


def checked_request(body: bytes, repository: str) -> bytes:
    """Forward the result, not `body`, so that the forge parses exactly what was checked."""
    try:
        request = msgspec.json.decode(body, type=_Request)
        request.query = _normalised(request.query)
        _Checker(repository, request.variables or {}).check_document(language.parse(request.query, no_location=True))
        return msgspec.json.encode(request)
    except GraphQLError as error:
        raise RequestRefused(f"The query could not be read. {error.message[:200]}", 400) from None
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeError):
        raise RequestRefused("That is not a GraphQL request.", 400) from None


def _normalised(query: str) -> str:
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
                    _refuse_file_content(definition.type_condition.name.value)
                    self._fragments[definition.name.value].append(definition.selection_set)
                case language.OperationDefinitionNode(operation=language.OperationType.QUERY):
                    queries.append(definition.selection_set)
                case _:
                    raise RequestRefused("Only GraphQL queries pass. The forge is read-only from a sandbox.")
        for query in queries:
            self._check(query, "root", 0)

    def _check(self, selections: language.SelectionSetNode, scope: QueryScope, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise _too_deep()
        for selection in selections.selections:
            match selection:
                case language.FieldNode():
                    _refuse_file_content(selection.name.value)
                    child_scope = self._child_scope(selection, scope)
                    if selection.selection_set:
                        self._check(selection.selection_set, child_scope, depth + 1)
                case language.InlineFragmentNode():
                    if selection.type_condition:
                        _refuse_file_content(selection.type_condition.name.value)
                    self._check(selection.selection_set, scope, depth + 1)
                case language.FragmentSpreadNode() if (selection.name.value, scope) not in self._checked_fragments:
                    self._checked_fragments.add((selection.name.value, scope))
                    for fragment in self._fragments[selection.name.value]:
                        self._check(fragment, scope, depth + 1)

    def _child_scope(self, field: language.FieldNode, scope: QueryScope) -> QueryScope:
        """The scope of the field's children. Raise if the field could expose data outside the repository."""
        name = field.name.value
        if scope == "schema":
            return "schema"
        if scope == "root":
            return self._root_scope(field)
        if not field.selection_set:
            if name in _IDENTIFYING_FIELDS or (scope == "inside" and name != "tempCloneToken"):
                return scope
        elif scope == "inside" and name in _INSIDE_FIELDS:
            return "inside"
        elif name in (_EXIT_FIELDS if scope == "inside" else _OUTSIDE_FIELDS) and not _selects_by_argument(field):
            return "outside"
        raise RequestRefused(
            f"The field {name[:80]} could lead out of the repository. Leave it out, or use the REST API."
        )

    def _root_scope(self, field: language.FieldNode) -> QueryScope:
        name = field.name.value
        if name in _META_FIELDS:
            return "schema"
        if name == "viewer":
            return "outside"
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


def _selects_by_argument(field: language.FieldNode) -> bool:
    """`owner { repository(name: …) }` is a way to another repository. `issue { repository }` only names one."""
    return field.name.value in ("repository", "organization", "project") and bool(field.arguments)


def _refuse_file_content(name: str) -> None:
    if name in _FILE_CONTENT:
        raise RequestRefused(
            "GraphQL gives no files or hunks here. Use git, or the REST paths contents/PATH and pulls/N/comments."
        )


def _too_deep() -> RequestRefused:
    return RequestRefused(f"A query may be nested at most {_MAX_DEPTH} levels deep.", 400)
