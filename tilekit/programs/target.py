"""What a program is built for."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tilekit.arch import Arch

Backend = Literal["cuda", "cpu"]
CUDA: Backend = "cuda"
CPU: Backend = "cpu"


class Target(NamedTuple):
    """A back end, `cuda` or `cpu`, and the architecture whose code path it takes."""

    backend: Backend
    arch: Arch

    def __str__(self) -> str:
        return f"{self.backend}:{self.arch}"
