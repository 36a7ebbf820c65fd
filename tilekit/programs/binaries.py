"""Assembles and disassembles GPU code with NVIDIA's tools. Launching a kernel needs neither."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilekit.arch import Arch
from tilekit.errors import TileCompilerExecutionError, TileError
from tilekit.programs.directives import has_line_info, register_limit, target_name
from tilekit.programs.program import Linked


class Assembled(NamedTuple):
    cubin: bytes
    log: str

    @property
    def registers(self) -> int:
        return max(map(int, re.findall(r"[Uu]sed (\d+) registers", self.log)))


def assemble(ptx: str, linked: Sequence[Linked] = (), gpu: Arch | None = None) -> Assembled:
    """Run ptxas, for `gpu` or else what `ptx` names, and nvlink if there is code to link."""
    arch = str(gpu) if gpu is not None and gpu != gpu.nearest_known else target_name(ptx)
    options = ["-v", f"-arch={arch}", *(["--generate-line-info"] if has_line_info(ptx) else [])]
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        if not linked:
            log = _run_ptxas(ptx.encode(), cubin, options)
            return Assembled(cubin.read_bytes(), log)
        options += ["--compile-only", f"--maxrregcount={register_limit(ptx) or 255}"]
        parts = [Linked("kernel", "ptx", ptx.encode()), *linked]
        paths = [Path(folder, f"{n}-{Path(part.name).stem}.cubin") for n, part in enumerate(parts)]
        for part, path in zip(parts, paths):
            if part.kind == "ptx":
                _run_ptxas(part.code, path, options)
            else:
                path.write_bytes(part.code)
        result = _run("nvlink", "-v", f"-arch={arch}", "-o", str(cubin), *map(str, paths))
        return Assembled(cubin.read_bytes(), result.stderr)


def _run_ptxas(ptx: bytes, cubin: Path, options: Sequence[str]) -> str:
    source = cubin.with_suffix(".ptx")
    source.write_bytes(ptx)
    return _run("ptxas", *options, "-o", str(cubin), str(source)).stderr


def disassemble(cubin: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        return _run("nvdisasm", "--print-code", str(path)).stdout


def find_tool(name: str) -> str | None:
    """The path of a tool from NVIDIA's wheels or a CUDA toolkit."""
    try:
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError:  # cuda-pathfinder does not install on macOS.
        return None
    return find_nvidia_binary_utility(name) or shutil.which(name)


def _run(tool: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    if (path := find_tool(tool)) is None:
        hint = "install tilekit's 'inspect' extra, or a CUDA toolkit"
        raise TileError(f"this needs NVIDIA's {tool}, which is not installed", hint=hint)
    result = subprocess.run([path, *arguments], capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise TileCompilerExecutionError(f"{tool} failed:\n{result.stderr.strip()}")
    return result
