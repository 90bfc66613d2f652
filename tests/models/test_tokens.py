import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_moozy.models.tokens import choose_tokens
from napari_moozy.records import PatchFeatures, PatchGrid


def tokens_at(xy, cap=None):
    grid = PatchGrid(np.array(xy), 100)
    return choose_tokens(PatchFeatures(grid, np.ones((len(xy), 1), np.float32), None), cap)


@pytest.mark.parametrize(
    ("xy", "positions"),
    [
        ([(50, 50), (175, 50)], [(0, 0), (1, 0)]),
        ([(50, 50), (176, 50)], [(0, 0), (1.26, 0)]),
        ([(0, 0), (10, 0), (110, 0)], [(0, 0), (0.1, 0), (1.1, 0)]),
    ],
    ids=["within a quarter side", "off the lattice", "two in a cell"],
)
def test_snapping(xy, positions):
    np.testing.assert_allclose(tokens_at(xy).positions, positions, rtol=1e-6)


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.integers(1, 40))
def test_the_cap_keeps_even_ranks_in_raster_order(cells, cap):
    xy = [(100 * x, 100 * y) for x, y in cells]
    raster = sorted(xy, key=lambda corner: corner[::-1])
    kept = min(cap, len(xy))
    expected = [raster[b * len(xy) // kept] for b in range(kept)]
    assert [xy[row] for row in tokens_at(xy, cap).rows] == expected
