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


async def show(visit: PageRequest) -> Response:
    repos, words = await visit.repositories(), visit.query("q")
    repo, number = chosen_repository(visit, repos), whole_number(words[1:]) if words.startswith("#") else None
    wanted = ActivityFilter(
        sight=[repo] if repo else repos,
        kinds=tuple(kind for kind in KINDS if kind == visit.query("kind")) or KINDS,
        states=STATES.get(visit.query("state"), ()),
        number=number,
        words="" if number else words,
        before={kind: last for kind in KINDS if (last := visit.number(kind))},
    )
    room = min(visit.number("room") or PAGE_SIZE, PAGE_SIZE)  # A page that came up short asks for the rest.
    items, before = await visit.store.read(activity.page, wanted, room)
    filters = {name: value for name in ("q", "kind", "state", "repo") if (value := visit.query(name))}
    return visit.page(
        "activity.html",
        items=items,
        room=room - len(items),
        repos=repos,
        repo=repo,
        states=STATES,
        filters=filters,
        newest=f"/activity?{urlencode(filters)}" if wanted.before else None,
        older=f"/activity?{urlencode([*filters.items(), *before.items()])}" if before else None,
    )
