import contextlib
import json

import graphql
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.broker import graphql as guard
from nitless.broker.exchange import RequestRefused
from tests.fakes.github.graph import schema

OURS = 'repository(owner: "acme", name: "app")'


def check(query, **variables):
    request = json.dumps({"query": query, "variables": variables}).encode()
    return json.loads(guard.checked_request(request, "acme/app"))["query"]


@pytest.mark.parametrize(
    "query",
    [
        f"{{ {OURS} {{ issue(number: 1) {{ body author {{ login ... on User {{ name }} }} }} }} }}",
        'query Q($o: String!, $n: String! = "x") { r: repository(name: $n, owner: $o) { ...F } } # mutation\n'
        'fragment F on Repository { issues(filterBy: {labels: ["mutation }"]}) { nodes { title } } }',
        f'{{ {OURS} {{ label(name: "Azure Blob") {{ description }} }} }}',
        '{ __type(name: "Issue") { fields { name } } viewer { login } }',
    ],
)
def test_a_query_inside_the_repository_passes(query):
    sent_on = check(query, o="ACME", n="app")

    assert graphql.parse(sent_on, no_location=True) == graphql.parse(query, no_location=True)
    assert "#" not in sent_on


@pytest.mark.parametrize(
    "query",
    [
        "mutation { mergePullRequest(input: {}) { clientMutationId } }",
        f"query A {{ {OURS} {{ id }} }} mutation B {{ addStar {{ id }} }}",
        f"{{ {OURS} {{ id }} }} # \r mutation {{ addStar {{ id }} }}",
        "subscription { a }",
        '{ repository(owner: "acme", name: "other") { id } }',
        '{ repository(owner: "acme", name: "other", name: "app") { id } }',
        'query($n: String = "other") { repository(owner: "acme", name: $n) { id } }',
        '{ repository: node(id: "x") { id } }',
        '{ ...F } fragment F on Query { search(query: "a") { issueCount } }',
        "{ viewer { repositories { nodes { name } } } }",
        f'{{ {OURS} {{ owner {{ repository(name: "other") {{ name }} }} }} }}',
        f"{{ {OURS} {{ ...F parent {{ ...F }} }} }} fragment F on Repository {{ object {{ id }} }}",
        f"{{ {OURS} {{ tempCloneToken }} }}",
        f"{{ {OURS} {{ object {{ ...F }} }} }} fragment F on Blob {{ text }}",
        f'{{ {OURS} {{ issue(a: """ " """) {{ id }} }} }}',
        "{" + "a {" * 5000,
        "{ __schema " + "{ a " * 42 + "}" * 43,
        "{ __type(name: " + "[" * 5000 + ") { name } }",
        "{ __typename }" + " " * 100_000,
        '{ __type(name: "a\0") { name } }',
        "type Query { a: Int }",
    ],
)
def test_anything_else_is_refused(query):
    with pytest.raises(RequestRefused):
        check(query)


def test_no_path_through_githubs_schema_leads_to_another_repository_or_an_account():
    reached, pending = set(), [schema().get_type("Repository")]
    while pending:
        kind = pending.pop()
        onward = [field.type for name, field in getattr(kind, "fields", {}).items() if name in guard._INSIDE_FIELDS]
        onward += schema().get_possible_types(kind) if graphql.is_abstract_type(kind) else []
        for found in map(graphql.get_named_type, onward):
            if found.name not in reached:
                reached.add(found.name)
                pending.append(found)

    assert {"Blob", "Issue", "PullRequestReviewThread"} <= reached
    assert not reached & {"Repository", "User", "Organization", "Team", "Enterprise", "Gist", "ProjectV2", "App"}


PIECES = ["{", "}", "(", ")", "mutation", "query", "id", '"', '"""', "\\", "#", "\n", "\r", ":", "@", "$", " ", "1"]
PIECES += ["{ __typename }", "mutation { a }", "{ __type(name: ", ") { name } }"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_what_is_sent_on_holds_only_queries(text):
    with contextlib.suppress(RequestRefused):
        query = check("{ __typename }" + text)
        assert all(each.operation is graphql.OperationType.QUERY for each in graphql.parse(query).definitions)
