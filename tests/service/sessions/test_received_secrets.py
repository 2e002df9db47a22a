from tests.made_up_secrets import github_token
from tests.sessions import at, ends, project

TOKEN = github_token()


def test_a_token_in_an_issue_or_a_comment_is_not_in_the_database(github, work, agent, serve):
    service = serve(github, sandbox="none")
    issue = service.watch(project(github, work)).open_issue(f"Rejects {TOKEN}")
    agent.will("It has expired.")
    issue.comment(f"{at(github)} why is {TOKEN} rejected?", by="author")
    assert ends(service, issue).outcome == "done"

    stored = b"".join(file.read_bytes() for file in service.data.iterdir() if file.is_file()).decode("latin-1")
    assert "why is [secret] rejected?" in stored
    assert TOKEN not in stored
