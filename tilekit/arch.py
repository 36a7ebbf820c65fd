"""GPU architectures, and what each one can do."""

from __future__ import annotations

import re
from typing import NamedTuple

from tilekit.errors import TileUnsupportedFeatureError, TileValueError

WARP = 32
WARPGROUP = 128
MOST_THREADS = 1024  # Of a block.
REGISTER_FILE = 65536  # The registers of a multiprocessor, all of which one block may have.
PORTABLE_CLUSTER = 8  # A kernel must ask the driver before it has more blocks in a cluster.
BLOCK_LIMITS, GRID_LIMITS = (1024, 1024, 64), (2**31 - 1, 65535, 65535)  # Along each axis.

# The first PTX version in which each architecture has all that tilekit uses on it.
_PTX_VERSIONS = {
    80: 75,
    86: 75,
    87: 75,
    89: 81,
    90: 80,
    100: 86,
    103: 88,
    110: 90,
    120: 87,
    121: 88,
}
_SHARED_KIB = {80: 163, 87: 163, 90: 227, 100: 227, 110: 227}
_LEAST_SHARED_KIB = 99
_RESERVED_BYTES = 1024  # CUDA takes this much shared memory for each block.
_SHARED_GRANULE = 128


def shared_share(shared_limit: int, blocks: int) -> int:
    """The bytes of shared memory that each of so many resident blocks may use."""
    share = (shared_limit + _RESERVED_BYTES) // blocks - _RESERVED_BYTES
    return share if blocks == 1 else share - share % _SHARED_GRANULE


def blocks_that_fit(shared_limit: int, shared_bytes: int) -> int:
    """How many blocks of this size the shared memory of a multiprocessor holds."""
    rounded = shared_bytes + -shared_bytes % _SHARED_GRANULE
    return max(1, (shared_limit + _RESERVED_BYTES) // (rounded + _RESERVED_BYTES))


class Arch(NamedTuple):
    """A compute capability, such as 90 for sm_90."""

    capability: int

    @staticmethod
    def parse(name: str) -> Arch:
        match = re.fullmatch(r"sm_(\d{2,3})[af]?", name)
        if match is None:
            raise TileValueError(f"{name!r} is not a GPU architecture", hint="write it as 'sm_90'")
        if int(match[1]) < 80:
            raise TileUnsupportedFeatureError(f"{name} is too old: tilekit needs sm_80 or later")
        return Arch(int(match[1]))

    def __str__(self) -> str:
        return f"sm_{self.capability}"

    @property
    def nearest_known(self) -> Arch:
        """The architecture that the PTX names. The driver compiles that for any later GPU."""
        return Arch(max(known for known in _PTX_VERSIONS if known <= self.capability))

    @property
    def ptx_version(self) -> int:
        """The least version of the PTX, such as 75 for 7.5."""
        return _PTX_VERSIONS[self.nearest_known.capability]

    @property
    def shared_limit(self) -> int:
        """The bytes of shared memory that one block may use."""
        # A GPU that is not listed has what the first of its family has, but sm_8x varies.
        family = self.capability if self.capability < 90 else self.capability // 10 * 10
        return 1024 * _SHARED_KIB.get(family, _LEAST_SHARED_KIB)

    @property
    def has_wgmma(self) -> bool:
        """Whether the TMA and wgmma pipeline applies. Later GPUs have no wgmma."""
        return self.capability == 90

    @property
    def largest_cluster(self) -> int:
        """The most blocks in a cluster. Every GPU that has clusters allows 8, and Hopper 16."""
        return 1 if self.capability < 90 else 16 if self.capability == 90 else PORTABLE_CLUSTER

    @property
    def has_large_cache(self) -> bool:
        """Whether L2 is known to hold what `prefetch` asks for until it is loaded."""
        return self.capability == 90

    @property
    def has_stmatrix(self) -> bool:
        return self.capability >= 90

    @property
    def has_vector_atomics(self) -> bool:
        return self.capability >= 90

    @property
    def has_tall_float64_mma(self) -> bool:
        """Whether float64 has m16n8k4, which on Hopper runs twice as fast as m8n8k4."""
        return self.capability >= 90

    @property
    def has_float8(self) -> bool:
        return self.capability >= 89
