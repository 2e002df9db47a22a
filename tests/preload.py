"""What the fork server imports once, so that no forked `nitless` has to."""

import gc
import importlib

MODULES = """
    anyio._backends._asyncio cryptography.fernet detect_secrets.plugins httpcore2 jinja2 pathspec psycopg
    genai_prices.data uvicorn.protocols.http.auto
    nitless.cli.action nitless.cli.main nitless.cli.review nitless.cli.run_review nitless.cli.serve
    nitless.chat.discord nitless.chat.slack nitless.review.local nitless.server.process
    nitless.forges.gitea.forge nitless.forges.github.forge nitless.forges.gitlab.forge
    tests.forked
"""

gc.disable()
for name in MODULES.split():
    importlib.import_module(name)
gc.freeze()  # Otherwise a child's first full collection copies every page.
gc.enable()
