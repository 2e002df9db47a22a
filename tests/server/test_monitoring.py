import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from nitless.server.logs import Formatter
from nitless.service.config import load_config
from tests.running_service import FINDS_THE_BUG, SECRET, hosted, open_bug
from tests.sites import eventually


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_metrics_name_a_repository_only_to_the_holder_of_the_token(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(github, first_start=True, metrics_token="canary-metrics-token")
    first, second = service.watch(hosted(github, work)), service.watch(github.create_repo(work))
    service.decides(open_bug(first, "draft", draft=True), "draft")
    pulls = [open_bug(first), open_bug(second)]
    eventually(lambda: len(service.logged("review ended")) == 2)

    anonymous = service.http.get("/metrics", headers={"Authorization": "Bearer guess"}).text
    full = service.http.get("/metrics", headers={"Authorization": "Bearer canary-metrics-token"}).text

    assert "demo" not in anonymous + service.http.get("/metrics").text
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples(anonymous)}
    assert values["nitless_reviews_total", "complete"] == values["nitless_review_seconds_count",] == 2
    assert values["nitless_cost_usd_total", "fake-model"] == values["nitless_spent_today_usd",] == 0.02
    assert values["nitless_skips_total", "draft"] == 1
    assert values["nitless_deliveries_total", "github", "stored"] >= 3
    by_repository = [sample.labels["repository"] for sample in samples(full) if sample.name == "nitless_reviews_total"]
    assert sorted(name.partition("/")[2] for name in by_repository) == [first.name, second.name]

    log = service.log_file.read_text()
    assert all(json.loads(line)["level"] for line in log.splitlines())
    assert sorted(line["pull"] for line in service.logged("review ended")) == [pr.url for pr in pulls]
    assert {file.stat().st_mode & 0o777 for file in service.data.glob("nitless.db*")} == {0o600}
    stored = b"".join(file.read_bytes() for file in service.data.rglob("*") if file.is_file()).decode("latin-1")
    for secret in (SECRET, model.key, github.tokens["bot"]):
        assert secret not in log + full + stored + pulls[0].comments()[0].body


def test_a_log_line_stays_one_line_and_holds_no_known_secret():
    record = logging.makeLogRecord({"msg": 'sent canary"key-1', "detail": 'a title\nERROR \x1b[2J canary"key-1'})

    for as_json in (True, False):
        formatter = Formatter(as_json=as_json)
        formatter.mask_secrets_of(load_config(None, {"OPENAI_API_KEY": 'canary"key-1'}))
        line = formatter.format(record)
        assert line.isprintable()
        assert (line.count("[secret]"), "canary" in line) == (2, False)
