import pytest

from edbench_leaderboard.pages.rendering import spread


@pytest.mark.parametrize(
    "deviation, shown", [(0.0056, "0.0056"), (75.2, "75"), (99.7, "100"), (1604, "1,604")]
)
def test_a_deviation_has_no_needless_exponent(deviation, shown):
    assert spread(325.6, deviation) == f"325.6 <small>± {shown}</small>"
