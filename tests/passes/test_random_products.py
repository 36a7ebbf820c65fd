"""A quick run of the random products. `scripts/fuzz_kernels.py --products` makes the long one."""

import pytest

from support.random_products import generate


@pytest.mark.parametrize("seed", [1, 4, 5, 7, 9, 13, 14, 16])  # Programs that compile quickly.
def test_agrees_with_numpy(arch, seed):
    program = generate(seed)
    print(program)
    program.check()
