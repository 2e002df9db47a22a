"""Every type that is stored as JSON, by the place that holds it. The keys name the samples in `samples.json`."""

import functools
import operator

from nitless.agent.memory import Memory
from nitless.core.events import Event
from nitless.core.report import Attempt, Report
from nitless.core.sessions import Entry, Prompt, Session
from nitless.forges.oauth import Tokens
from nitless.jobs.worker import JOBS
from nitless.llm.messages import Reply
from nitless.policy.automations import Automation
from nitless.publish.publication import Outcome
from nitless.publish.stored import Ledger, StoredFinding

STORED_TYPES = {
    "queued job": functools.reduce(operator.or_, JOBS),
    "event": Event,
    "report": Report,
    "model call": Attempt,
    "saved reply": Reply,
    "saved outcome": Outcome,
    "session": Session,
    "session prompt": Prompt,
    "session log entry": Entry,
    "session memory": Memory,
    "sign-in tokens": Tokens,
    "automation": Automation,
    "status marker": Ledger,
    "finding marker": StoredFinding,
}
