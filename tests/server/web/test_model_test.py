from contextlib import closing

from nitless.store import spend
from tests.running_service import deployment
from tests.server.web.test_setup import with_link
from tests.server.web.visitors import words_of


def test_the_model_test_is_recorded_and_keeps_to_the_daily_cap(github, model, visitor, tmp_path):
    model.cost = 0.9
    settings = {"daily_cap_usd": 1, "input_price": 1, "output_price": 10}
    with closing(deployment(tmp_path, github.env() | model.env(), forked=True, **settings)) as service:
        host = with_link(visitor(service.start()), service)

        assert "It answers" in words_of(host.send_form("/setup/model/test"))
        assert "more than is left of daily_cap_usd" in words_of(host.send_form("/setup/model/test"))

        assert (len(model.requests), service.read(spend.total_today)) == (1, 0.9)
