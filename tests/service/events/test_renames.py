"""What is stored under a repository's name follows it to a new one."""

from nitless.config.settings import Rule
from nitless.core.pulls import RepoRef
from nitless.store import overrides, remembered, repository_ids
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


def test_settings_follow_a_rename_even_if_a_new_repository_took_the_name_first(github, serve):
    service = serve(github)
    old, new = (RepoRef(github.url, f"maintainer/{name}") for name in ("api", "api-v1"))
    service.write(repository_ids.record, old, "1")
    service.write(overrides.put, old, "ignore", ["private/"])
    service.write(remembered.add, old, Rule("no-floats", "Money is never a float."), "maintainer", "")

    assert service.write(repository_ids.record, old, "2") == "replaced"
    service.write(repository_ids.move_history, old, None)
    assert (service.read(overrides.around, old), service.read(remembered.of_repository, old)) == ({}, [])

    service.write(repository_ids.record, new, "1")
    service.write(repository_ids.follow_rename, new, "1")
    assert service.read(overrides.by_repository) == {new: ["ignore"]}
    assert [each.name for each in service.read(remembered.of_repository, new)] == ["no-floats"]
