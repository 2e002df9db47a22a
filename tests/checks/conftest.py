import pytest
from msgspec.structs import replace

from nitless.checks.checkers.install import archives_here, install
from nitless.checks.checkers.process import Host
from nitless.checks.checkers.run import check_change
from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from tests.programs import cache_folder


@pytest.fixture
def check(work, tmp_path):
    def run(before, edits, needs="", ignore=(), **host):
        after = {path: before[path].replace(*edit) if isinstance(edit, tuple) else edit for path, edit in edits.items()}
        folder = cache_folder() / "checkers" if needs else tmp_path / "data"
        for archive in archives_here().get(needs, ()):
            install(archive, folder / "tools")
        change = work.change(before, after, ignore)
        settings = Settings(ignore=ignore)
        context = replace(gather_context(work.repo, change, settings, 300_000, focus=()), findings=())
        return check_change(work.repo, change, settings, Host(folder, **host), context)

    return run
