"""Plain phrases that the terminal and the forge share."""

from nitless.core.report import CheckResult, Report, Usage
from nitless.core.text import count


def headline(report: Report) -> str:
    """Only a complete review may say that it found nothing."""
    found = count(len(report.open_findings), "finding") if report.open_findings else ""
    if report.status == "complete":
        return f"Review complete: {found or 'no findings'}"
    state = "waiting" if report.skip_code == "daily_cap" else report.status
    return f"Review {state}" + (f", with {found}" if found else "")


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:.2f}"


def cost_line(usage: Usage) -> str:
    if not usage.calls:
        return "no model call"
    price = "cost unknown" if usage.usd is None else dollars(usage.usd)
    return f"{count(usage.calls, 'call')}, {usage.prompt_tokens:,} tokens in, {usage.completion_tokens:,} out, {price}"


def check_state(check: CheckResult) -> str:
    if check.head == "fail":
        if check.base == "pass":
            return "fails with this change, and passes on the base."
        return "fails, and did not pass on the base either."
    return {"pass": "passes.", "error": "could not be run.", "not_run": "did not run."}[check.head]
