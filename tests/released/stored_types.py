"""Every type that is stored as JSON, by the place that holds it. The keys name the samples in `samples.json`."""

import functools
import operator

from nitless.agent.state import SessionState
from nitless.core.events import Event
from nitless.core.report import Attempt, Report
from nitless.core.sessions import LogEntry, Prompt, Session
from nitless.forges.oauth import OAuthTokens
from nitless.llm.messages import ModelReply
from nitless.policy.automations import Automation
from nitless.publish.marker_formats import StatusState, StoredFinding
from nitless.publish.plan import ReviewOutcome
from nitless.service.worker import JOBS

STORED_TYPES = {
    "queued job": functools.reduce(operator.or_, JOBS),
    "event": Event,
    "report": Report,
    "model call": Attempt,
    "saved reply": ModelReply,
    "saved outcome": ReviewOutcome,
    "session": Session,
    "session prompt": Prompt,
    "session log entry": LogEntry,
    "session memory": SessionState,
    "sign-in tokens": OAuthTokens,
    "automation": Automation,
    "status marker": StatusState,
    "finding marker": StoredFinding,
}
