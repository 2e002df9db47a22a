import shutil
import threading

from nitless.git.patch import naming_every_file
from nitless.server.web import diffs
from tests.fakes.model import finding, findings
from tests.running_service import BUG, FINDS_THE_BUG, hosted, open_bug
from tests.server.web.visitors import with_sign_in, words_of
from tests.sites import eventually


def test_a_review_is_cancelled_retried_and_then_shows_all_that_it_did(github, work, model, serve, visitor):
    service, never = serve(github, with_sign_in(github), commands_per_hour=1), threading.Event()
    repo = service.watch(hosted(github, work))
    author, reader = visitor(service, "author"), visitor(service, "stranger")
    made_up = finding("nowhere.py", 1, "x", title="Made up")
    model.will(findings(after=never), findings(finding("app.py", 2, BUG, title="Division by zero"), made_up, cost=0.25))
    work.git("checkout", "--quiet", "-b", "topic")
    work.commit({"app.py": f"total = 1\n{BUG}\n", ".env": "PASSWORD=canary-password\n"})
    pull = repo.open_pull()
    assert model.arrived.acquire(timeout=60)

    assert "Running At most $" in author.words("/reviews/1")
    for page in ("/reviews/1", "/activity"):
        assert ["/cancel" in person.get(page).text for person in (author, reader)] == [True, False]
    assert reader.send_form("/reviews/1/cancel").status_code == 403
    author.send_form("/reviews/1/cancel")
    service.reaches(pull, "cancelled")
    never.set()
    assert "Cancelled in the web app by author" in author.words("/activity?state=Stopped")
    assert author.send_form("/reviews/1/retry").url.path == "/reviews/2"
    service.reaches(pull, "cancelled", "complete")
    assert "commands_per_hour" in words_of(author.send_form("/reviews/1/retry"))

    shown = reader.words("/reviews/2")
    for part in ("Division by zero", "Made up nowhere.py:1 Unknown file", ".env Diff", "app.py Diff", "$0.2500"):
        assert part in shown
    shutil.rmtree(service.data / "repositories")  # As on a host that did not do the review.
    changes = reader.words("/reviews/2/changes")
    assert f"1 1 total = 1 2 + {BUG}" in changes and "canary-password" not in changes


def test_the_overview_counts_what_was_fixed_and_what_was_dismissed_by_the_end(github, work, model, serve, visitor):
    service = serve(github, with_sign_in(github))
    repo = service.watch(hosted(github, work))
    author = visitor(service, "author")
    model.will(FINDS_THE_BUG, FINDS_THE_BUG)
    service.reaches(waved_off := open_bug(repo, "first"), "complete")
    service.reaches(fixed_pull := open_bug(repo, "second"), "complete")

    work.commit({"app.py": "total = 2\n"})
    fixed_pull.push()
    service.reaches(fixed_pull, "complete", "complete")
    waved_off.resolve(waved_off.inline()[0])
    waved_off.close()

    eventually(lambda: "50% 1 fixed, 1 dismissed" in author.words("/"))
    assert f"{repo.name} 3 2 1 1" in author.words("/?days=7&model=fake-model")
    assert "No review ended" in author.words("/?model=another")


def test_an_estimate_is_not_shown_as_a_reviews_cost(github, work, model, serve, visitor):
    model.always(findings(cost=None))
    service = serve(github, with_sign_in(github))
    service.reaches(open_bug(service.watch(hosted(github, work))), "complete")

    page = visitor(service, "author").get("/reviews/1").text

    assert "<dt>Cost</dt><dd>unknown</dd>" in page
    assert "with estimates" in page


def test_a_sessions_patch_is_told_by_file_and_cut_to_fit(work):
    work.commit({"a b/c.py": "one\n", "old.py": "kept\n" * 9, "image.png": b"\0"})
    large = "line\n" * (diffs.MAX_LINES + 1)
    work.commit(
        {"a b/c.py": "diff --git a/x b/x\n", "old.py": None, "new.py": "kept\n" * 9, "big": large, "image.png": b"\0\1"}
    )

    shown = [
        (file.path, file.added, file.deleted, file.is_cut) for file in diffs.of_patch(work.git("show", "--format="))
    ]

    assert shown == [
        ("a b/c.py", 1, 1, False),
        ("big", 3001, 0, True),
        ("image.png", 0, 0, False),
        ("new.py", 0, 0, False),
    ]


def test_a_sessions_patch_names_every_file_as_people_write_it(work):
    work.commit({"old.py": "kept\n" * 9})
    names = ["café.md", 'say "b/x".txt', "tab\t.txt", "über.txt"]
    work.commit({"old.py": None, "né w.py": "kept\n" * 9} | dict.fromkeys(names, "one\n"))
    patch = work.git("show", "--format=")

    files = diffs.of_patch(naming_every_file(patch[: patch.index("tab") + 9], [*names, "old.py"], is_cut=True))

    assert [(file.old_path, file.path, file.is_cut) for file in files] == [
        ("café.md", "café.md", False),
        ("old.py", "né w.py", False),
        *((name, name, name != names[1]) for name in names[1:]),
    ]
