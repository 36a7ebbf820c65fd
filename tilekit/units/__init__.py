"""What each matrix unit can do: its limits, the layout of its accumulator, and its rate."""

from tilekit.units.fma import FMA
from tilekit.units.mma_sync import MMA_SYNC
from tilekit.units.wgmma import WGMMA

__all__ = ["FMA", "MMA_SYNC", "WGMMA"]
