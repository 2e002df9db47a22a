"""Every review, session and skip."""

import re
from urllib.parse import urlencode

from starlette.responses import Response

from nitless.core.pulls import RepoRef
from nitless.core.sessions import Session
from nitless.forges.urls import topic_url
from nitless.server.web.formats import EVENT_LABELS
from nitless.server.web.overview import chosen_repository
from nitless.server.web.request import PageRequest
from nitless.store import activity, findings, reviews
from nitless.store.activity import KINDS, ActivityFilter, SkippedEvent
from nitless.store.reviews import ReviewRow

PAGE_SIZE = 40
STATES = {
    "In progress": (*reviews.ACTIVE, "working"),
    "Complete": ("complete",),
    "Partial": ("partial",),
    "Failed": ("failed",),
    "Skipped": ("skipped",),
    "Stopped": ("cancelled", "superseded"),
}
_REFERENCE = re.compile(r"(?P<repo>[\w./~-]*)#(?P<number>[0-9]{1,15})")
_ISSUE_URL = re.compile(r"(?P<repo>https?://.+?)(?:/-)?/issues/(?P<number>[0-9]{1,15})\b.*")
_MAX_WORDS = 30


async def show(request: PageRequest) -> Response:
    repos = await request.repositories()
    repo = chosen_repository(request, repos)
    searched, number, words = _parse_search(request, [repo] if repo else repos)
    activity_filter = ActivityFilter(
        visible_repos=searched,
        kinds=tuple(kind for kind in KINDS if kind == request.query("kind")) or KINDS,
        states=STATES.get(request.query("state"), ()),
        number=number,
        words=" ".join(words[:_MAX_WORDS]),
        event_labels=EVENT_LABELS,
        before={kind: last for kind in KINDS if (last := request.number(kind))},
    )
    limit = min(request.number("remaining") or PAGE_SIZE, PAGE_SIZE)  # Set when topping up a short page.
    items, before = await request.store.read(activity.page, activity_filter, limit)
    filters = {name: value for name in ("q", "kind", "state", "repo") if (value := request.query(name))}
    places = [each.it.repo if isinstance(each.it, Session) else RepoRef(each.it.site, each.it.repo) for each in items]
    with_buttons = [place for place, each in zip(places, items, strict=True) if _has_button(each.it)]
    allowed = await request.viewers.may_trigger_in(request.viewer, with_buttons)
    review_ids = [each.it.id for each in items if each.kind == "review"]
    return request.render(
        "activity.html",
        posted=await request.store.read(findings.posted_by, review_ids),
        items=[(each, place in allowed) for each, place in zip(items, places, strict=True)],
        url_of=lambda skip: _url_of(request, skip),
        remaining=limit - len(items),
        repos=repos,
        repo=repo,
        states=STATES,
        filters=filters,
        newest=f"/activity?{urlencode(filters)}" if activity_filter.before else None,
        older=f"/activity?{urlencode([*filters.items(), *before.items()])}" if before else None,
    )


def _parse_search(request: PageRequest, repos: list[RepoRef]) -> tuple[list[RepoRef], int | None, list[str]]:
    """The repositories and the number that the search names, as in `owner/repo#3` or by a URL, and its other words."""
    config, number, words = request.service.config, None, []
    for word in request.query("q").split():
        named = None
        if "://" in word and (pull := config.pull_at(word)):
            named, number = pull.repo, pull.number
        elif (issue := _ISSUE_URL.fullmatch(word)) and (named := config.repo_at(issue["repo"])):
            number = int(issue["number"])
        elif reference := _REFERENCE.fullmatch(word):
            number, ending = int(reference["number"]), f"/{reference['repo'].lower()}"
            repos = [repo for repo in repos if ending == "/" or str(repo).endswith(ending)]
        else:
            words.append(word.lstrip('@"').rstrip('.,:"'))
        if named:
            repos = [repo for repo in repos if str(repo).lower() == str(named).lower()]
    return repos, number, words


def _has_button(row: ReviewRow | Session | SkippedEvent) -> bool:
    if isinstance(row, Session):
        return row.state == "working"
    return isinstance(row, ReviewRow) and row.state not in ("complete", "superseded")


def _url_of(request: PageRequest, skip: SkippedEvent) -> str | None:
    if not (skip.number and (forge := request.service.config.forges.get(skip.site))):
        return None
    return topic_url(forge.kind, RepoRef(skip.site, skip.repo), skip.number, is_pull=bool(skip.is_pull))
