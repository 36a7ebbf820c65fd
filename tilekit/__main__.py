"""The command line: `python -m tilekit info`, `cache` and `dump`."""

from __future__ import annotations

import argparse
import collections
import platform
import re
import runpy
import sys
import time
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from tilekit.errors import TileError
from tilekit.programs import binaries, cache, nvrtc
from tilekit.programs.build import describe_entry
from tilekit.runtime import reports, target
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.gpu import driver
from tilekit.version import __version__

# The attribute of `CompiledKernel` and the file's suffix.
_STAGES = {
    "tile": ("tile_ir", ".tile"),
    "lowered": ("lowered_ir", ".lowered.tile"),
    "llvm": ("llvm_ir", ".ll"),
    "ptx": ("ptx", ".ptx"),
    "sass": ("sass", ".sass"),
    "cubin": ("cubin", ".cubin"),
}
_PACKAGES = ("llvmlite", "numpy", "ml-dtypes", "cuda-bindings", "nvidia-nvvm")
_TOOLS = {"ptxas": "cubin and registers", "nvdisasm": "sass"}


def show_info(options: argparse.Namespace) -> None:
    for name, value in _info():
        print(f"{name:<14}{value}")


def _info() -> Iterator[tuple[str, object]]:
    import llvmlite.binding as llvm

    yield "tilekit", __version__
    yield "Python", platform.python_version()
    yield "LLVM", ".".join(map(str, llvm.llvm_version_info))
    for package in _PACKAGES:
        try:
            yield package, metadata.version(package)
        except metadata.PackageNotFoundError:
            yield package, "missing: code for a GPU needs it"
    for tool, purpose in _TOOLS.items():
        missing = f"missing: install the 'inspect' extra to see a kernel's {purpose}"
        yield tool, binaries.find_tool(tool) or missing
    try:
        yield "NVRTC", nvrtc.version()
    except TileError:
        yield "NVRTC", "missing: install the 'nvrtc' extra to link CUDA C++"
    try:
        yield from _gpus()
    except TileError as error:
        yield "GPU", f"unusable: {error.message}"
    try:
        yield "target", target.current_target()
    except TileError as error:
        yield "target", f"none: {error.message}"
    yield "cache", _cache_summary()


def _gpus() -> Iterator[tuple[str, str]]:
    if reason := driver.why_no_gpu():
        yield "GPU", f"missing: {reason}"
        return
    major, minor = divmod(driver.call("cuDriverGetVersion") // 10, 100)
    yield "driver", f"for CUDA {major}.{minor}"
    for device in map(driver.device, range(driver.call("cuDeviceGetCount"))):
        details = f"sm_{device.capability}, {device.multiprocessors} multiprocessors"
        yield f"GPU {device.ordinal}", f"{device.name}, {details}"


def _cache_summary() -> str:
    if (folder := cache.directory()) is None:
        return "off"
    entries = cache.entries()
    used, limit = sum(entry.size for entry in entries) / 2**20, cache.size_limit() / 2**20
    return f"{folder}: {len(entries)} entries, {used:.1f} of {limit:.1f} MiB"


def manage_cache(options: argparse.Namespace) -> None:
    if options.action == "clear":
        cache.clear()
    else:
        for entry in cache.entries():
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
            print(f"{entry.path.name[:12]}  {used}  {entry.size:>9}  {describe_entry(entry)}")
    print(_cache_summary())


def dump_script(options: argparse.Namespace) -> None:
    script = Path(options.script)
    if not script.is_file():
        sys.exit(f"tilekit: there is no script {script}")
    options.out.mkdir(parents=True, exist_ok=True)
    counts: collections.Counter[str] = collections.Counter()

    def save(compiled: CompiledKernel) -> None:
        name = re.sub(r"\W", "_", compiled.name)
        counts[name] += 1
        stem = name if counts[name] == 1 else f"{name}.{counts[name]}"
        for attribute, suffix in (_STAGES[stage] for stage in options.stage or ["ptx"]):
            contents, path = getattr(compiled, attribute), options.out / f"{stem}{suffix}"
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
            print(f"tilekit: wrote {path}", file=sys.stderr)

    reports.observers.append(save)
    sys.argv = [str(script), *options.arguments]
    sys.path.insert(0, str(script.resolve().parent))
    runpy.run_path(str(script), run_name="__main__")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tilekit")
    commands = parser.add_subparsers(dest="command", required=True)

    info = commands.add_parser("info", help="show versions, GPUs, the target and the cache")
    info.set_defaults(run=show_info)

    caching = commands.add_parser("cache", help="list or clear the disk cache")
    caching.add_argument("action", choices=["list", "clear"])
    caching.set_defaults(run=manage_cache)

    dump = commands.add_parser("dump", help="run a script, and save a stage of each kernel")
    dump.add_argument("script")
    dump.add_argument("arguments", nargs="*", help="the script's arguments, after --")
    dump.add_argument("--stage", action="append", choices=_STAGES, help="ptx by default")
    dump.add_argument("--out", type=Path, default=Path(), metavar="DIR")
    dump.set_defaults(run=dump_script)

    given = list(sys.argv[1:] if arguments is None else arguments)
    end = given.index("--") if "--" in given else len(given)
    options = parser.parse_args(given[:end])
    options.arguments = [*getattr(options, "arguments", ()), *given[end + 1 :]]
    try:
        options.run(options)
    except TileError as error:
        if options.command == "dump":  # The traceback leads to the script's own line.
            raise
        sys.exit(f"tilekit: {error}")


if __name__ == "__main__":
    main()
