"""What a burst of reviews asks of the forge."""

import re
from types import SimpleNamespace

from nitless.core.events import PullOpened, Topic, WebhookDelivery
from nitless.core.pulls import User
from nitless.service.events.intake import store_delivery
from nitless.service.runtime.queue import Queue
from nitless.store.database import Store
from tests.pull_stories import push
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sites import eventually


def test_a_review_reads_its_pull_request_once_and_waiting_ones_get_their_own_commits(github, work, model, serve):
    service = serve(github, max_preparing=1)
    model.always(FINDS_THE_BUG)
    repo = service.watch(hosted(github, work))
    pulls = [open_bug(repo, "first")]
    service.reaches(pulls[0], "complete")
    assert sum(bool(re.fullmatch(r"GET .*/pulls/\d+", call)) for call in github.calls) == 1

    with github.pausing("POST", r"/git-upload-pack$") as reached:
        pulls.append(open_bug(repo, "slow"))
        assert reached.wait(60)
        pulls += [open_bug(repo, name) for name in ("one", "two")]
        eventually(lambda: all(service.states(pull) == ["running"] for pull in pulls[1:]))

    for pull in pulls:
        service.reaches(pull, "complete")
        assert [comment.line for comment in pull.inline()] == [2]


def test_a_push_that_no_webhook_announces_while_a_review_waits_gets_no_result(github, work, model, serve):
    service = serve(github, max_preparing=1)
    model.always(FINDS_THE_BUG)
    repo = service.watch(hosted(github, work))
    with github.pausing("POST", r"/git-upload-pack$") as reached:
        open_bug(repo, "slow")
        assert reached.wait(60)
        pull = open_bug(repo)
        service.reaches(pull, "running")
        admitted = pull.head
        github.hub.repos[repo.name].hooks.clear()
        push(pull, {"more.py": "value = 1\n"})

    service.reaches(pull, "superseded")
    assert (pull.inline(), pull.checks()) == ([], [])
    assert "success" not in [check.state for check in repo.checks(admitted)]


async def test_pull_requests_that_open_at_once_share_one_list_and_each_author_is_checked(gitea, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(gitea)
    repo = hosted(gitea, work)
    first, second, outside = open_bug(repo, "one"), open_bug(repo, "two"), open_bug(repo, "three", by="stranger")
    gone = [SimpleNamespace(number=number, author="author", head="a" * 40) for number in range(100, 112)]
    intake = SimpleNamespace(queue=Queue(service.engine))

    def deliver_all(db):
        for pull in (first, second, outside, *gone):
            topic = Topic(repo=repo.ref, number=pull.number, is_pull=True)
            event = PullOpened(topic=topic, actor=User(pull.author), head=pull.head)
            store_delivery(db, intake, repo.ref.site, WebhookDelivery(str(pull.number), event))

    await Store(service.engine).write(deliver_all)

    service.reaches(first, "complete")
    service.reaches(second, "complete")
    service.decides(outside, "outside_author")
    assert not any(re.fullmatch(r"GET .*/pulls/[123]", call) for call in gitea.calls)
