"""A quick run of the random products. `scripts/fuzz_kernels.py --products` makes the long one."""

import pytest

from support.random_products import generate


@pytest.mark.parametrize("seed", range(3, 9))  # Seed 2 takes ptxas ten seconds.
def test_agrees_with_numpy(arch, seed):
    program = generate(seed)
    print(program)
    program.check()
