"""A quick run of the random kernels. scripts/fuzz_kernels.py makes the long one."""

import pytest

from support import random_pointers, random_threads
from support.random_kernels import generate


@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_numpy(seed):
    program = generate(seed)
    print(program)
    program.check()


@pytest.mark.parametrize("seed", range(8))
def test_triton_pointers_agree_with_numpy(seed):
    program = random_pointers.generate(seed)
    print(program)
    program.check()


@pytest.mark.parametrize("seed", range(6))
def test_a_thread_kernel_agrees_with_numpy(seed):
    program = random_threads.generate(seed)
    print(program)
    program.check()
