import pytest

from tilekit.runtime.launch.configuration import Configuration


@pytest.mark.parametrize(
    "grid, cluster, full, even",
    [(512, 2, 132, 128), ((24, 20), 2, 132, 120), (133, 1, 132, 67), (5, 2, 6, 6), (1, 1, 1, 1)],
)
def test_even_rounds_take_fewer_blocks(grid, cluster, full, even):
    shape = Configuration.parse(grid)
    assert shape.persistent_grid(cluster, 132 // cluster, is_even=False) == (full, 1, 1)
    assert shape.persistent_grid(cluster, 132 // cluster, is_even=True) == (even, 1, 1)
