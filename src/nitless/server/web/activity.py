"""Every review, session and skip."""

from urllib.parse import urlencode

from starlette.responses import Response

from nitless.server.web.overview import chosen_repository
from nitless.server.web.request import PageRequest, whole_number
from nitless.store import activity, reviews
from nitless.store.activity import KINDS, ActivityFilter

PAGE_SIZE = 40
STATES = {
    "In progress": (*reviews.ACTIVE, "working"),
    "Complete": ("complete",),
    "Partial": ("partial",),
    "Failed": ("failed",),
    "Skipped": ("skipped",),
    "Stopped": ("cancelled", "superseded"),
}


async def show(request: PageRequest) -> Response:
    repos, search = await request.repositories(), request.query("q")
    repo, number = chosen_repository(request, repos), whole_number(search[1:]) if search.startswith("#") else None
    activity_filter = ActivityFilter(
        visible_repos=[repo] if repo else repos,
        kinds=tuple(kind for kind in KINDS if kind == request.query("kind")) or KINDS,
        states=STATES.get(request.query("state"), ()),
        number=number,
        words="" if number else search,
        before={kind: last for kind in KINDS if (last := request.number(kind))},
    )
    limit = min(request.number("remaining") or PAGE_SIZE, PAGE_SIZE)  # Set when topping up a short page.
    items, before = await request.store.read(activity.page, activity_filter, limit)
    filters = {name: value for name in ("q", "kind", "state", "repo") if (value := request.query(name))}
    return request.render(
        "activity.html",
        items=items,
        remaining=limit - len(items),
        repos=repos,
        repo=repo,
        states=STATES,
        filters=filters,
        newest=f"/activity?{urlencode(filters)}" if activity_filter.before else None,
        older=f"/activity?{urlencode([*filters.items(), *before.items()])}" if before else None,
    )
