"""A session whose model is on Bedrock or Vertex AI."""

from contextlib import closing

import pytest

from tests.fakes.clouds import BEDROCK, VERTEX
from tests.running_service import deployment
from tests.sessions import at, ends, project, shell


@pytest.mark.parametrize("cloud", [BEDROCK, VERTEX], ids=["bedrock", "vertex"])
def test_a_turn_runs_and_its_sandbox_sees_no_credentials(clouds, github, work, agent, tmp_path, cloud):
    with closing(deployment(tmp_path, github.env() | clouds.env() | cloud, forked=True)) as service:
        issue = service.start().watch(project(github, work)).open_issue()
        agent.will(shell("env"), "Done.")

        issue.comment(f"{at(github)} list your variables")

        ended = ends(service, issue)
    assert (ended.outcome, ended.message, ended.usd > 0) == ("done", "Done.", True)
    assert {seen.model for seen in agent.requests} == {cloud["NITLESS_MODEL"]}
    assert "HOME=" in agent.results[0]
    assert not any(word in agent.results[0] for word in ("AWS_", "GOOGLE_", "dummy-"))
