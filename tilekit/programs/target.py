"""What a program is built for."""

from __future__ import annotations

from typing import NamedTuple

from tilekit.arch import Arch

CUDA, CPU = "cuda", "cpu"


class Target(NamedTuple):
    """A back end, `cuda` or `cpu`, and the architecture whose code path it takes."""

    backend: str
    arch: Arch

    def __str__(self) -> str:
        return f"{self.backend}:{self.arch}"
