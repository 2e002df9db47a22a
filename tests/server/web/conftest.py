from contextlib import ExitStack, closing

import pytest

from tests.server.web.visitors import Visitor


@pytest.fixture
def visitor(github):
    """`visitor(service, login)` is signed in. With no login they are a passer-by."""
    with ExitStack() as stack:

        def come(service, login=None):
            person = stack.enter_context(closing(Visitor(service)))
            return person.sign_in(github, login) if login else person

        yield come
