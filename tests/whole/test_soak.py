import sys

from tests.support.needs import need
from tests.support.soak import soak


def test_a_short_soak(user):
    need(sys.platform == "linux", "needs /proc, to look for processes that were left")
    outcomes = soak(user, turns=24, seed=7)
    assert outcomes["kill", -9] and outcomes["full disk", 1] and outcomes["crash", 0]
