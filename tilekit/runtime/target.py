"""Chooses where kernels run, and for which architecture they compile."""

from __future__ import annotations

import functools
import os
import sys

from tilekit.arch import Arch
from tilekit.programs.target import CPU, CUDA, Target
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device
from tilekit.usage_errors import LaunchError, UsageValueError

_CPU_ARCH = Arch(90)


@functools.cache
def parse_target(text: str) -> tuple[str | None, Arch | None]:
    """The back end and the architecture, of which `text` may name either, both or neither."""
    backend, _, arch = text.strip().lower().partition(":")
    if backend not in ("", CUDA, CPU):
        hint = "use cuda or cpu, or add an architecture, as in cuda:sm_80"
        raise UsageValueError(f"TILEKIT_TARGET={text} is not a target", hint=hint)
    return backend or None, Arch.parse(arch) if arch else None


def _requested() -> tuple[str | None, Arch | None]:
    return parse_target(os.environ.get("TILEKIT_TARGET", ""))


def uses_gpu() -> bool:
    backend, _ = _requested()
    if backend == CUDA:
        driver.require_gpu("TILEKIT_TARGET=cuda")
    return backend != CPU and driver.why_no_gpu() is None


def current_target() -> Target:
    """The target of a launch on host arrays."""
    return target_of(driver.current_device() if uses_gpu() else None)


def target_of(device: Device | None) -> Target:
    """The target of a launch on `device`, or on the CPU if that is None."""
    _, arch = _requested()
    if device is None:
        return Target(CPU, arch or _CPU_ARCH)
    own = Arch.parse(f"sm_{device.capability}")
    if arch is not None and arch > own:
        raise LaunchError(f"TILEKIT_TARGET asks for {arch}, but the {device.name} is {own}")
    return Target(CUDA, arch or own)


def note_cpu_fallback() -> None:
    """Say that kernels run on the CPU, unless the user asked for that."""
    if _requested()[0] is None:
        _say_once(f"tilekit: {driver.why_no_gpu()}, so kernels run on the CPU target")


@functools.cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)
