"""The page of the rules that people gave with `/nitless:remember`."""

import sqlalchemy as sa
from starlette.responses import Response

from nitless.core.pulls import RepoRef
from nitless.server.web.request import PageError, PageRequest, not_found
from nitless.store import audit, remembered
from nitless.store.remembered import remembered_rules
from nitless.store.visibility import is_visible


async def show(request: PageRequest) -> Response:
    rules = await request.store.read(remembered.where, is_visible(remembered_rules, request.viewer.repos))
    repos = [RepoRef(rule.site, rule.repo) for rule in rules]
    allowed = await request.viewers.may_trigger_in(request.viewer, repos)
    return request.render("rules.html", rules=[(rule, at in allowed) for rule, at in zip(rules, repos, strict=True)])


async def delete(request: PageRequest) -> Response:
    """Whoever may add a rule to a repository may delete one."""
    viewer, is_asked_for = request.viewer, remembered_rules.c.id == request.number("id")
    found = await request.store.read(remembered.where, is_asked_for, is_visible(remembered_rules, viewer.repos))
    if not found:
        raise not_found()
    repo = RepoRef(found[0].site, found[0].repo)
    if not await request.viewers.can_trigger(viewer, repo, await request.service.repo_config(repo)):
        raise PageError(403, "The rule was not deleted", "Only an operator or a trigger user can delete a rule.")

    def remove(db: sa.Connection) -> None:
        for rule in remembered.remove(db, is_asked_for):
            audit.note(db, viewer.name, "deleted", f"the rule {rule.name}, by {rule.said_by}", repo)

    await request.store.write(remove)
    return request.redirect("/rules")
