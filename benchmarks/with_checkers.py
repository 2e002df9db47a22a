"""What a review with no model finds: our own tracing, then the installed type checkers."""

import os

from nitless.checks.checkers.process import Host
from nitless.checks.checkers.run import CheckerResults, check_change
from nitless.config.folders import data_folder
from nitless.config.settings import Settings
from nitless.review.type_checks import may_break_users


def with_checkers(repo, change, context) -> CheckerResults:
    if not may_break_users(context):
        return CheckerResults(list(context.findings))
    return check_change(repo, change, Settings(), Host(data_folder(os.environ)), context)
