"""Each case runs twice: through waitkit, and through llc, which holds the expectation itself to account."""

import pytest

from tests.oracle.cases import case
from tests.oracle.compare import Setup


@pytest.fixture(params=["waitkit", "llc-22"])
def check(request, tool):
    run = Setup.by_waitkit if request.param == "waitkit" else tool(request.param) and Setup.by_llc

    def compare(text):
        parsed = case(text)
        assert parsed.actual(run) == parsed.expected

    return compare
