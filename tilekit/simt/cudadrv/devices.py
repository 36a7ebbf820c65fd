"""Numba's names for the list of devices and the current context."""

from tilekit.simt.host.devices import close as reset
from tilekit.simt.host.devices import current_context as get_context
from tilekit.simt.host.devices import gpus, require_context

__all__ = ["get_context", "gpus", "require_context", "reset"]
