import numpy as np
import pytest

from abo_core.compute.chance import is_beyond_chance, most_expected

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("shoppers", [1, 2, 3, 10, 171, 5000, 4_000_000])
def test_servers_and_builds_draw_the_same_line(shoppers):
    line = float(most_expected(np.array(shoppers)))
    counts = 0, line / 2, line * (1 - 1e-6), line * (1 + 1e-6), shoppers, 1e9
    assert [is_beyond_chance(shoppers, count) for count in counts] == [True] * 3 + [False] * 3
