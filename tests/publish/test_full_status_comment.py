"""More findings than the status comment's marker has room for."""

import hashlib

from msgspec.structs import replace

from tests.fakes.model import finding, findings
from tests.pull_stories import open_pull, push


async def test_a_mild_finding_that_does_not_fit_is_looked_for_again(github, work, model, start, post):
    pr = open_pull(github, work)
    rows = [f"v{number} = '{hashlib.sha256(bytes(number)).hexdigest()}'" for number in range(40)]
    push(pr, {"many.py": "\n".join(rows)})
    model.always(findings(*(finding("many.py", line, row, severity="low") for line, row in enumerate(rows, 1))))
    review = await start(pr, max_findings=1)
    review.forge.capabilities = replace(review.forge.capabilities, max_body=6000)
    await review.run()
    assert len((await review.record()).entries) < len(rows)

    push(pr, {"README.md": "Text.\n"})
    assert len((await post(pr, max_findings=1)).open_findings) == len(rows)
