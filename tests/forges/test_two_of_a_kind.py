"""One deployment, two GitLabs, and the same names on both."""

from tests.fakes.gitlab.site import GitLabSite
from tests.repos import WorkTree
from tests.running_service import FINDS_THE_BUG, SECRET, hosted, open_bug


def test_the_same_repository_and_login_on_two_servers_share_nothing(gitlab, work, tmp_path, model, serve):
    model.always(FINDS_THE_BUG)
    with GitLabSite.running(tmp_path / "lab") as lab:
        env = gitlab.env() | {f"LAB_{name}": value for name, value in lab.env().items()}
        service = serve(gitlab, env, '[forge.lab]\nkind = "gitlab"', lab_webhook_secret="another")
        here, there = service.watch(hosted(gitlab, work)), hosted(lab, WorkTree.create(tmp_path / "other"))
        there.add_hook(f"{service.url}/webhooks/lab", "another")
        there.stored.members["author"] = "read"

        ours, theirs = open_bug(here), open_bug(there, fork=True)
        assert (here.name, ours.number) == (there.name, theirs.number)
        service.reaches(ours, "complete")
        service.decides(theirs, "outside_author")
        assert service.send(*lab.events[-1].signed(SECRET), "lab").status_code in (401, 403)

        theirs.comment("/nitless:review")
        service.reaches(theirs, "complete")
        assert [len(pull.inline()) for pull in (ours, theirs)] == [1, 1]
        assert len([path for path in (service.data / "repositories").iterdir() if path.is_dir()]) == 2


def test_private_prompts_are_read_with_the_app_of_a_named_forge(github, work, tmp_path, model, serve):
    prompts = WorkTree.create(tmp_path / "prompts")
    prompts.commit({"default.md": "Mind the locks."})
    env = {f"CORP_{name}": value for name, value in github.app_env().items()}
    service = serve(
        github, env, '[forge.corp]\nkind = "github"', prompts_repository=github.create_repo(prompts).clone_url
    )

    service.reaches(open_bug(service.watch(hosted(github, work), "corp")), "complete")

    assert "Mind the locks." in model.requests[0].text
