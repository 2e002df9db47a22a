from tests.command import review_json
from tests.fakes.model import calls, finding, findings

SETTINGS = "".join(f"SETTING_{number}=canary{number}\n" for number in range(9))


def test_a_secret_file_under_a_new_name_keeps_its_values_masked(work, model):
    base = work.commit({".env": SETTINGS, "app.py": "import os\n"})
    change = {".env": None, "local[1].txt": f"{SETTINGS}DEBUG=canary\n", "app.py": "open('local[1].txt').SETTING_1\n"}
    work.commit(change)

    def answer(seen):
        quote = next(row[row.index("DEBUG=") :] for row in seen.text.split("\n") if "DEBUG=" in row)
        return findings(finding("local[1].txt", 10, quote, title="Debugging is on"))

    model.will(calls("read_file", path="local[1].txt"), calls("search", text="SETTING_1"), answer)

    report = review_json("--base", base, "--head", "HEAD", cwd=work.path, env=model.env() | {"NITLESS_VERIFY": "false"})

    assert (report["status"], [each["line"] for each in report["findings"]]) == ("complete", [10])
    assert "canary" not in str(report) + "".join(request.text for request in model.requests)
