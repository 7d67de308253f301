import faults
import pytest


@pytest.mark.usefixtures("optimised")
def test_random_kills_change_no_bit():
    kills, equal = faults.trial(wanted=6, steps=400_000, seed=1)
    assert kills.total() == 6
    assert equal == [True] * len(equal)
