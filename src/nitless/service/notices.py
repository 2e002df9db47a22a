"""Small writes to a forge. Each is a job of its own, so an outage only delays it."""

import zlib

from nitless.core.events import Topic
from nitless.core.pulls import CheckOutcome, RepoRef
from nitless.publish import writes
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.pull_reader import marker_keys
from nitless.publish.sanitise import prose
from nitless.publish.target_check import set_target_check
from nitless.service.job import Job
from nitless.service.state import Service


class PostNotice(Job, frozen=True, kw_only=True, tag="say"):
    """The job that posts one comment, once. `text` is sanitised here."""

    topic: Topic
    text: str

    async def run(self, service: Service) -> None:
        repo, forge = self.topic.repo, service.forge(self.topic.repo.site)
        keys = marker_keys(service.runtime(await service.repo_config(repo)), service.marker_secret(repo.site))
        # A restored database reuses the numbers in job names. The checksum keeps a new text from looking posted.
        name = f"{self.name} {zlib.crc32(self.text.encode(errors='replace')):x}"
        text = blocks(prose(self.text), MarkdownStyle(forge.capabilities).byline("no model"))
        await writes.post_reply_once(forge, self.topic, text, name=name, keys=keys)


class SetCheck(Job, frozen=True, kw_only=True, tag="mark_check"):
    """The job that sets a finished check on a commit that gets no review."""

    repo: RepoRef
    commit: str
    outcome: CheckOutcome
    base_branch: str = ""

    async def run(self, service: Service) -> None:
        forge = service.forge(self.repo.site)
        await forge.close_check(self.repo, await forge.open_check(self.repo, self.commit), self.outcome)
        if self.base_branch:
            await set_target_check(forge, self.repo, self.commit, self.base_branch, self.outcome)
