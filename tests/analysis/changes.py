"""Make a change in a real repository and gather its context."""

from nitless.config.settings import Settings
from nitless.context.gather import gather_context


def context_of(work, before, after, tokens=300_000, focus=None, shown_docs=(), **settings):
    change = work.change(before, after, settings.get("ignore", ()))
    return gather_context(work.repo, change, Settings(**settings), tokens, focus, shown_docs)


def edit(files, path, old, new):
    assert old in files[path]
    return {path: files[path].replace(old, new)}


def shown(context, kind="code", part=0):
    return {excerpt.path: excerpt.text for excerpt in context.parts[part].excerpts if excerpt.kind == kind}


def places(finding):
    return [(finding.file, finding.line), *((site.file, site.line) for site in finding.sites)]
