import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.fakes.model import calls, finding, findings

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
VERDICTS = {"Crash": "serious", "Leak": "minor", "Looks": "false"}
PEER = """
import json, sys, urllib.request
body = json.dumps({"model": "its-own", "messages": [{"role": "user", "content": "Peer here. " * 40}]}).encode()
reply = urllib.request.urlopen(f"{sys.argv[4]}/chat/completions", body)
print(json.load(reply)["choices"][0]["message"]["content"])
"""


def listed(*titles):
    rest = {"text": "See `c.py:1`.", "file": "a.py", "line": 1}
    return json.dumps({"findings": [{"title": title} | rest for title in titles]})


def answer(seen):
    """nitless finds a serious and a minor defect, the agent the serious one, and the peer makes a vague remark."""
    if "Peer here" in seen.text:
        return "Looks risky."
    if "You split a code review" in seen.text:
        return listed("Looks risky")
    if "Find every real defect that this change introduces. Read" in seen.text:
        return listed("Crash on import") if "1 c = 3" in seen.text else calls("read", argument="c.py")
    if "Several reviewers" in seen.text:
        numbers = {word: [int(n) for n in re.findall(rf"Finding (\d+): {word}", seen.text)] for word in VERDICTS}
        groups = [
            {"findings": numbers[word], "verdict": verdict, "problems": [1] * (word == "Crash")}
            for word, verdict in VERDICTS.items()
        ]
        return json.dumps({"groups": groups})
    crash = finding("a.py", 1, "a = 1 / 0", title="Crash at the division")
    return findings(crash, finding("a.py", 2, "b = open('b')", title="Leak of a file", severity="low"))


def test_findings_are_pooled_judged_blind_and_paid_for_once(work, model, tmp_path):
    base, head = work.commit({"c.py": "c = 3\n"}), work.commit({"a.py": "a = 1 / 0\nb = open('b')\n"})
    labels = [{"path": "a.py", "line": 1, "category": kind} for kind in ("Code Defect", "Performance", "Readability")]
    cases = [{"base": base, "head": "0" * 40, "labels": []}, {"base": base, "head": head, "labels": labels}]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    (tmp_path / "peer.py").write_text(PEER)
    (tmp_path / "results/outsider").mkdir(parents=True)
    (tmp_path / f"results/outsider/{head[:12]}.json").write_text(listed("Leak", "Looks odd"))
    model.always(answer)
    command = [sys.executable, "-m", "benchmarks.quality", "cases.json", work.path, "results", "--only", "2"]
    command += ["--reviewers", "quick,agent,peer,outsider", "--peer", f"{sys.executable} peer.py"]
    env = os.environ | model.env() | {"PYTHONPATH": str(BENCHMARKS.parent)}

    table = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    assert "| quick | 1 of 1 (100%) | 1 of 1 (100%) | 2 of 2 (100%) | 1 of 2 (50%) | 1.0 |" in table
    assert re.search(r"agent \| 1 of 1 \(100%\) \| 0 of 1 .* \| 4\d% \| 2 \|", table)
    assert "| peer | 0 of 1 (0%) | 0 of 1 (0%) | 0 of 1 (0%) | 0 of 2 (0%) | 1.0 | 110 | 0% | 1 |" in table
    assert "| outsider | 0 of 1 (0%) | 1 of 1 (100%) | 1 of 2 (50%) |" in table
    [judged] = [seen.text for seen in model.requests if "Several reviewers" in seen.text]
    assert ("c = 3" in judged, re.search("quick|agent|peer|outsider", judged)) == (True, None)
    paid = len(model.requests)
    assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True) == table
    assert len(model.requests) == paid
