from nitless.core.finding import Finding


def a_finding(**fields):
    line = fields.get("line", 1)
    defaults = {
        "file": "a.py",
        "line": line,
        "end_line": line,
        "title": "Lock is never released",
        "category": "correctness",
        "severity": "high",
        "confidence": "high",
        "failure_scenario": "A second caller waits for ever.",
        "quote": "lock.acquire()",
    }
    return Finding(**defaults | fields)
