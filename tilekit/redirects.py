"""Makes imports of another package's names give tilekit's modules.

Usually the names are simply taken over. Triton's cannot be: torch compiles through the real
package, whose native code and pickles look its modules up in `sys.modules`. So a name can also be
shared, and then what an import gives depends on who asks.
"""

from __future__ import annotations

import argparse
import builtins
import importlib
import importlib.util
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any


def redirect_imports(modules: Mapping[str, str]) -> None:
    """From now on each name in `modules`, and what lies under it, gives the module it maps to.

    With `{"numba.cuda": "tilekit.simt"}`, `numba.cuda.random` is `tilekit.simt.random`. The longest
    name that matches counts.
    """
    finder = _Finder(modules)
    sys.meta_path.insert(0, finder)
    for name in [name for name in sys.modules if finder.replacement(name)]:
        del sys.modules[name]
    for name in sorted(modules):  # A package that is already loaded may hold the old module.
        if name.rpartition(".")[0] in sys.modules:
            importlib.import_module(name)


def share_name(name: str, replacement: str, original_for: Sequence[str]) -> None:
    """From now on the package `name` is `replacement`, except to the packages `original_for`.

    Those get the original, or an `ImportError` where it is not installed.
    """
    installed = importlib.util.find_spec(name) is not None
    if not installed:
        redirect_imports({name: replacement})
    router = _Router(name, replacement, original_for, installed)
    builtins.__import__ = router.import_statement  # type: ignore[assignment]
    importlib.import_module = router.import_module


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """Call `action` on a module as soon as it is imported, which may be now or never."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


def run_program(command: str, install: Callable[[], None]) -> None:
    """Call `install`, and then run the script or the `-m` module that the command line names."""
    parser = argparse.ArgumentParser(prog=command)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", help="a script, or with -m a module")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the program's arguments")
    options = parser.parse_args()
    if not options.is_module and not Path(options.program).exists():
        parser.error(f"there is no script {options.program}")
    sys.argv = sys.argv[sys.argv.index(options.program, 1) :]
    install()
    _install_in_spawned_processes(install)
    if options.is_module:
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(options.program).resolve().parent)
        runpy.run_path(options.program, run_name="__main__")


def _install_in_spawned_processes(install: Callable[[], None]) -> None:
    """A spawned process imports the program again. Just before, it unpickles what is added here."""
    from multiprocessing import spawn

    class Call:
        def __reduce__(self) -> tuple[Any, ...]:
            return install, ()

    plain = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**plain(name), "tilekit": Call()}


def _is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


class _Finder:
    """An import hook that finds, and loads, one module under another's name."""

    def __init__(self, modules: Mapping[str, str]) -> None:
        self.modules = dict(modules)

    def replacement(self, name: str) -> str | None:
        packages = [package for package in self.modules if _is_within(name, package)]
        if not packages:
            return None
        package = max(packages, key=len)
        return self.modules[package] + name.removeprefix(package)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        replacement = self.replacement(name)
        if replacement is None or importlib.util.find_spec(replacement) is None:
            return None
        return ModuleSpec(name, self, loader_state=replacement)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: Any) -> None:
        # An import returns whatever `sys.modules` holds once the module has run.
        spec = placeholder.__spec__
        sys.modules[spec.name] = importlib.import_module(spec.loader_state)


class _Watcher:
    """An import hook that lets others find one module, and acts once that has run."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self.name, self.action = name, action

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == self.name else None
        if spec is not None:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: run(module) or self.action(module)
        return spec


class _Router:
    """Stands in for `__import__` and `import_module`, which alone know who is importing."""

    def __init__(
        self, name: str, replacement: str, original_for: Sequence[str], installed: bool
    ) -> None:
        self.name, self.replacement = name, replacement
        self.original_for, self.installed = original_for, installed
        self.plain_statement, self.plain_module = builtins.__import__, importlib.import_module

    def import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        # Native code passes an empty list, and then takes the module from `sys.modules` itself.
        if level or not _is_within(name, self.name) or fromlist == []:
            return self.plain_statement(name, globals, locals, fromlist, level)
        routed = self.route(name, (globals or {}).get("__name__") or _importer(sys._getframe(1)))
        module = self.plain_statement(routed, globals, locals, fromlist, level)
        # `import a.b` binds `a`.
        return module if fromlist or routed == name else sys.modules[self.replacement]

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        if _is_within(name, self.name):
            routed = self.route(name, _importer(sys._getframe(1)))
            # A free name leads there by itself, and then callers also find it in `sys.modules`.
            name = routed if self.installed else name
        return self.plain_module(name, package)

    def route(self, name: str, importer: str) -> str:
        """The module that `importer` gets when it asks for `name`."""
        is_original = _is_within(importer, self.name) and _was_imported(importer)
        if is_original or importer.partition(".")[0] in self.original_for:
            if not self.installed:
                raise ModuleNotFoundError(f"No module named {self.name!r}", name=self.name)
            return name
        if name in sys.modules and not _was_imported(name):
            return name  # The program has put a module of its own there.
        return self.replacement + name.removeprefix(self.name)


def _was_imported(name: str) -> bool:
    """Whether the module of this name came from a file, and not from the program's own hand."""
    return getattr(sys.modules.get(name), "__spec__", None) is not None


def _importer(frame: FrameType | None) -> str:
    """The module that `frame` runs in. Code given to `exec` counts as its caller's."""
    while frame is not None and "__name__" not in frame.f_globals:
        frame = frame.f_back
    return frame.f_globals["__name__"] if frame else ""
