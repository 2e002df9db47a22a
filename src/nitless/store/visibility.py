"""Keep a query to the repositories that someone may see."""

from collections.abc import Collection

import sqlalchemy as sa

from nitless.core.pulls import RepoRef

VisibleRepos = Collection[RepoRef] | None  # Names are in lower case. None stands for all.


def is_visible(table: sa.FromClause, visible_repos: VisibleRepos) -> sa.ColumnElement[bool]:
    """One repository is looked up by its index.

    Several are not: scanning from the newest row is faster than sorting.
    """
    if visible_repos is None:
        return sa.true()
    if not visible_repos:
        return sa.false()
    if len(visible_repos) == 1:
        (repo,) = visible_repos
        return sa.and_(table.c.site == repo.site, table.c.repo == repo.name)
    return (table.c.site + " " + table.c.repo).in_([f"{repo.site} {repo.name}" for repo in visible_repos])
