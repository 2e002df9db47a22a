from tests.command import review_json
from tests.fakes.model import finding, findings

BUG = finding("a.py", 1, "a = 1 / 0", severity="medium")
REFUTED = '{"rulings": [{"id": 1, "ruling": "refuted", "reason": "Why."}]}'


def test_a_cached_finding_does_not_block_without_its_second_look(work, model):
    work.commit({"a.py": "a = 1\n"})
    work.write({"a.py": "a = 1 / 0\n"})
    model.always(lambda seen: REFUTED if "Candidate findings" in seen.text else findings(BUG))

    def review(*flags):
        report = review_json(*flags, cwd=work.path, env=model.env())
        return report["usage"]["calls"], len(report["findings"])

    assert review() == (1, 1)
    assert review("--fail-on", "high") == (0, 1)
    assert review("--fail-on", "medium") == (2, 0)
