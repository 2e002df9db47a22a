"""Reviews and inline comments, with the refusals that GitHub is known for."""

import re

from tests.fakes.github.routing import checked, route
from tests.fakes.github.state import Comment, Review, found, unprocessable

STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED", None: "PENDING"}
HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*(?:\n[-+ \\].*)*", re.MULTILINE)


def _placed(topic, commit, draft):
    """Reads the diff by itself, so that it cannot share a mistake with the code under test."""
    diff = ("--literal-pathspecs", "diff", "--find-renames", f"refs/heads/{topic.base.name}...{commit}")
    if topic.merged:
        diff = (*diff[:-1], f"{topic.base.sha}...{commit}")
    listed = topic.repo.git(*diff, "--name-status", "-z")
    files = {b or c: [a or c, b or c] for a, b, c in re.findall(r"R\d+\0(.*?)\0(.*?)\0|\w\0(.*?)\0", listed, re.DOTALL)}
    if draft["path"] not in files:
        raise unprocessable("Path could not be resolved")
    side, line = draft.get("side", "RIGHT"), draft.get("line", 0)
    if draft.get("start_line", line - 1) >= line:
        raise unprocessable("Pull request review thread start line must precede the end line")
    for hunk in HUNK.finditer(topic.repo.git(*diff, "--", *files[draft["path"]])):
        first, length = hunk.group(1, 2) if side == "LEFT" else hunk.group(3, 4)
        lines = range(int(first), int(first) + int(length or 1))
        if line in lines and draft.get("start_line", line) in lines:
            place = {key: value for key, value in draft.items() if key != "body"}
            return place | {"side": side, "diff_hunk": hunk[0]}
    raise unprocessable("Line could not be resolved")


def _refuse_second_draft(call):
    if any(review.state == "PENDING" and review.author == call.login for review in call.topic.reviews):
        raise unprocessable("User can only have one pending review per pull request")


@route("POST ~/pulls/{pull_number}/reviews", needs="pull_requests=write")
def add_review(call):
    topic, event, body = call.topic, call.body.get("event"), call.body.get("body", "")
    commit, drafts = call.body.get("commit_id", topic.head.sha), call.body.get("comments", [])
    _refuse_second_draft(call)
    if event in ("APPROVE", "REQUEST_CHANGES") and call.login == topic.author:
        raise unprocessable(
            f"Can not {'approve' if event == 'APPROVE' else 'request changes on'} your own pull request"
        )
    if event == "APPROVE" and call.login == "github-actions[bot]":
        raise unprocessable("GitHub Actions is not permitted to approve pull requests.")
    if body or (event in ("COMMENT", "REQUEST_CHANGES") and not drafts):
        checked(body)
    if not topic.repo.commit(commit):
        raise unprocessable("The commitOID is not part of the pull request")
    review = Review(**call.made, body=body, state=STATES[event], commit=commit)
    comments = [
        Comment(**call.made, body=checked(draft["body"]), place=_placed(topic, commit, draft), review=review)
        for draft in drafts
    ]
    _store(call, review, comments)
    return review.shown(topic)


def _store(call, review, comments):
    call.topic.reviews.append(review)
    call.topic.comments += comments
    if review.state != "PENDING":
        shown = review.shown(call.topic) | {"state": review.state.lower(), "body": review.body or None}
        call.hub.announce(call.topic, call.login, "submitted", "pull_request_review", review=shown)
        for comment in comments:
            call.hub.announce_comment(call.topic, call.login, "created", comment)


def _visible(call):
    return [review for review in call.topic.reviews if review.state != "PENDING" or review.author == call.login]


def _review(call):
    return found(next((review for review in _visible(call) if review.id == call.names["review_id"]), None))


@route("GET ~/pulls/{pull_number}/reviews", needs="pull_requests=read")
def list_reviews(call):
    return [review.shown(call.topic) for review in call.page(_visible(call))]


@route("GET ~/pulls/{pull_number}/reviews/{review_id}", needs="pull_requests=read")
def get_review(call):
    return _review(call).shown(call.topic)


@route("DELETE ~/pulls/{pull_number}/reviews/{review_id}", needs="pull_requests=write")
def delete_review(call):
    topic, review = call.topic, _review(call)
    if review.state != "PENDING":
        raise unprocessable("Can not delete a non-pending pull request review")
    topic.reviews.remove(review)
    topic.comments = [comment for comment in topic.comments if comment.review is not review]
    return review.shown(topic)


@route("PUT ~/pulls/{pull_number}/reviews/{review_id}/dismissals", needs="pull_requests=write")
def dismiss(call):
    call.require_writer()
    review = _review(call)
    if review.state not in ("APPROVED", "CHANGES_REQUESTED"):
        raise unprocessable(f"Can not dismiss a {review.state.lower()} pull request review")
    review.state = "DISMISSED"
    return review.shown(call.topic)


@route("GET ~/pulls/{pull_number}/reviews/{review_id}/comments", needs="pull_requests=read")
def list_comments_of_review(call):
    review = _review(call)
    comments = call.page([comment for comment in call.topic.comments if comment.review is review])
    # This older list gives positions in the diff, not lines of the file.
    newer = ("line", "side", "start_line", "start_side")
    return [{k: v for k, v in comment.shown(call.topic).items() if k not in newer} for comment in comments]


@route("GET ~/pulls/{pull_number}/comments", needs="pull_requests=read")
def list_inline_comments(call):
    return [comment.shown(call.topic) for comment in call.page(call.topic.inline)]


@route("POST ~/pulls/{pull_number}/comments/{comment_id}/replies", 201, "pull_requests=write")
def reply(call):
    topic, first = call.comment(inline=True)
    if first.reply_to:
        raise unprocessable("Replies to replies are not supported")
    _refuse_second_draft(call)
    review = Review(**call.made, body="", state="COMMENTED", commit=topic.head.sha)
    body = checked(call.body["body"])
    comment = Comment(**call.made, body=body, place=first.place, review=review, reply_to=first.id)
    _store(call, review, [comment])
    return comment.shown(topic)
