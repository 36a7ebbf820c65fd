"""Random numbers from xoroshiro128+, under Numba's names and with its sequences.

The states are an array with a record for each generator. Generator `i` starts `i * 2**64` steps
into one sequence, so the generators never overlap.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tilekit.frontend.staging import device_only
from tilekit.signature.elements import find_element
from tilekit.simt.host.device_arrays import DeviceNDArray, device_array
from tilekit.usage_errors import UsageValueError

_STATE_BITS = 128
_JUMP_POLYNOMIAL = 0xD86B048B86AA9922_BEAC0467EBA5FACB  # Of 2**64 steps.
_JUMP_WORDS = np.uint64(_JUMP_POLYNOMIAL % 2**64), np.uint64(_JUMP_POLYNOMIAL >> 64)

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = find_element(xoroshiro128p_dtype)


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: Any = None
) -> DeviceNDArray:
    """The states of `n` generators, usually one for each thread."""
    states = device_array(n, xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start)
    return states


def init_xoroshiro128p_states(
    states: DeviceNDArray, seed: int, subsequence_start: int = 0, stream: Any = None
) -> None:
    """Seed the generators, of which the first skips `subsequence_start` subsequences."""
    if (skipped := operator.index(subsequence_start)) < 0:
        raise UsageValueError(f"`subsequence_start` must not be negative, unlike {skipped}")
    rows = _split_mix(np.full((1, 2), operator.index(seed) % 2**64, np.uint64))
    jump, count = _jump_matrix(), len(states)
    while skipped or len(rows) < count:  # Each round doubles the length of the jump.
        if skipped & 1:
            rows = _multiply(jump, rows)
        if len(rows) < count:
            rows = np.concatenate([rows, _multiply(jump, rows[: count - len(rows)])])
        jump, skipped = _multiply(jump, jump), skipped >> 1
    states.copy_to_device(rows[:count].view(xoroshiro128p_dtype).ravel())


@device_only
def init_xoroshiro128p_state(states: Any, index: Any, seed: Any) -> None:
    """Seed generator `index` from inside a kernel."""
    states[int(index)] = _split_mix_in_kernel(np.uint64(seed))


@device_only
def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """The next uint64 of generator `index`."""
    state = states[int(index)]
    low, high = state.s0, state.s1
    state.s0, state.s1 = _step_in_kernel(low, high)
    return low + high


@device_only
def xoroshiro128p_jump(states: Any, index: Any) -> None:
    """Advance generator `index` by 2**64 steps."""
    state, low, high = states[int(index)], np.uint64(0), np.uint64(0)
    for power in range(_STATE_BITS):
        if (_JUMP_WORDS[power // 64] >> power % 64) & 1:
            low, high = low ^ state.s0, high ^ state.s1
        xoroshiro128p_next(states, index)
    state.s0, state.s1 = low, high


@device_only
def uint64_to_unit_float64(x: Any) -> Any:
    """The top 53 bits of `x`, as a float64 in [0, 1)."""
    return (np.uint64(x) >> 11) * 2.0**-53


@device_only
def uint64_to_unit_float32(x: Any) -> Any:
    """That float64, rounded to float32. Scaling is exact, so rounding first gives the same."""
    top_bits = np.uint64(x) & np.uint64(2**64 - 2**11)  # One instruction, where a shift is two.
    return np.float32(top_bits) * np.float32(2.0**-64)


@device_only
def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """A float64 in [0, 1)."""
    return uint64_to_unit_float64(xoroshiro128p_next(states, index))


@device_only
def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """A float64 in [0, 1), rounded to float32."""
    return uint64_to_unit_float32(xoroshiro128p_next(states, index))


@device_only
def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """A float32 from the standard normal distribution. It takes two steps."""
    return _box_muller(states, index, np.float32)


@device_only
def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    """A float64 from the standard normal distribution. It takes two steps."""
    return _box_muller(states, index, np.float64)


@device_only
def _box_muller(states: Any, index: Any, dtype: Any) -> Any:
    radius = math.sqrt(dtype(-2) * math.log(xoroshiro128p_uniform_float32(states, index)))
    return radius * math.cos(dtype(math.tau) * xoroshiro128p_uniform_float32(states, index))


def _step(low: Any, high: Any) -> tuple[Any, Any]:
    """The next state, for a thread's scalars or for NumPy's arrays."""
    mixed = low ^ high
    rotated = (low << 55) | (low >> 9)
    return rotated ^ mixed ^ (mixed << 14), (mixed << 36) | (mixed >> 28)


def _split_mix(seed: Any) -> Any:
    """Spread the bits of a seed with SplitMix64, so that near seeds give unrelated states."""
    bits = seed + 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


_step_in_kernel, _split_mix_in_kernel = device_only(_step), device_only(_split_mix)


def _jump_matrix() -> np.ndarray:
    """Steps are linear over GF(2). Row `i` is where 2**64 of them take a state of bit `i` alone."""
    states = np.array([divmod(1 << i, 2**64)[::-1] for i in range(_STATE_BITS)], np.uint64)
    matrix = np.zeros_like(states)
    for power in range(_STATE_BITS):
        if (_JUMP_POLYNOMIAL >> power) & 1:
            matrix ^= states
        states = np.stack(_step(*states.T), axis=1)
    return matrix


def _multiply(matrix: np.ndarray, states: np.ndarray) -> np.ndarray:
    result = np.zeros_like(states)
    for bit, image in enumerate(matrix):
        word, position = divmod(bit, 64)
        result ^= ((states[:, word, None] >> position) & 1) * image
    return result
