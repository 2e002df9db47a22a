"""What is stored under a repository's name follows it to a new one."""

from nitless.config.settings import Rule
from nitless.store import overrides, remembered
from tests.running_service import hosted, open_bug


def test_a_renamed_repository_keeps_its_settings_and_rules(github, work, model, serve):
    service = serve(github)
    repo = service.watch(hosted(github, work))
    service.write(overrides.put, repo.ref, "mode", "off")
    service.write(remembered.add, repo.ref, Rule("no-floats", "Money is never a float."), "maintainer", "")
    service.decides(open_bug(repo), "mode_off")

    repo.rename(f"{repo.name.partition('/')[2]}-renamed")
    work.git("checkout", "--quiet", "main")
    service.decides(open_bug(repo, "second"), "mode_off")

    assert [each.name for each in service.read(remembered.of_repository, repo.ref)] == ["no-floats"]
    assert (list(service.read(overrides.by_repository)), model.requests) == ([repo.ref], [])
