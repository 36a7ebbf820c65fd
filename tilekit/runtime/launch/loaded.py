"""Loads a kernel's programs on the devices that launch them."""

from __future__ import annotations

import functools

from tilekit.programs.build import Code
from tilekit.programs.target import CPU, CUDA
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch.modules import DeviceExecutable
from tilekit.runtime.launch.site import Executable


class Loaded:
    """A kernel's code, and its loaded copy on each device. The device None is the host."""

    def __init__(self, code: Code):
        self.code = code
        self._executables: dict[Device | None, Executable] = {}

    @functools.cached_property
    def printing_unwatched(self) -> Loaded:
        return Loaded(self.code.printing_unwatched())

    def is_on(self, device: Device | None) -> bool:
        return device in self._executables

    def executable(self, device: Device | None) -> Executable:
        """The copy on `device`, whose context must be current. The first call loads it."""
        if device not in self._executables:
            executable = self._load(device)
            for name, symbol in executable.program.variables.items():
                self.code.variables[name].attach(executable, symbol, device)
            self._executables.setdefault(device, executable)
        return self._executables[device]

    def _load(self, device: Device | None) -> Executable:
        if device is None:
            from tilekit.runtime.launch.host_site import HostExecutable

            return HostExecutable(self.code.program(CPU))
        return DeviceExecutable(self.code.program(CUDA), device)
