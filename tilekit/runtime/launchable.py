"""What kernels and compiled kernels share: `kernel[grid](...)`, and the way to a launch."""

from __future__ import annotations

import ctypes
import functools
import weakref
from abc import abstractmethod
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, SupportsIndex

from tilekit.frontend.values.dependencies import Dependencies
from tilekit.programs.target import Target
from tilekit.runtime.arguments.reading import Arguments, ScalarTyping
from tilekit.runtime.dynamo import untraced
from tilekit.runtime.gpu.streams import stream_handle
from tilekit.runtime.launch import general as launch
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launch.gpu_site import DeviceSite
from tilekit.runtime.launch.loaded import Loaded
from tilekit.runtime.launch.site import Site
from tilekit.runtime.pickling import PickledByValue
from tilekit.runtime.target import target_of
from tilekit.signature.parameter_list import ParameterList, Rule
from tilekit.signature.types import Signature
from tilekit.usage_errors import UsageTypeError

if TYPE_CHECKING:
    from tilekit.runtime.native.replay import Replays

Extents = SupportsIndex | Sequence[SupportsIndex]
Grid = Extents | Callable[[dict[str, Any]], Extents]


# Every kernel by its `id`, for frameworks whose graphs can hold a number but not an object.
by_id: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Stats(ctypes.Structure):
    """How often a kernel found its code in memory, found it on disk, and had to compile.

    It is a C structure so that native code can count its hits.
    """

    _fields_ = [(name, ctypes.c_int64) for name in ("hits", "disk_hits", "compiles")]

    def __repr__(self) -> str:
        return f"Stats(hits={self.hits}, disk_hits={self.disk_hits}, compiles={self.compiles})"


class Selection(NamedTuple):
    """The code for some arguments, which stays right while its dependencies are unchanged."""

    loaded: Loaded
    dependencies: Dependencies
    result: Any = None  # What a launch of this code returns.


class Launchable(PickledByValue):
    """Something that can be launched on a grid.

    Every launch is a call `dispatch(stream, shape, *args, **kwargs)`, where `shape` holds the
    arguments of `Configuration.parse`, the grid first.
    """

    __slots__ = (
        "_launch_bound",
        "_on_current_stream",
        "_parameter_list",
        "_replays",
        "_stats",
        "_typing",
        "dispatch",
    )

    dispatch: Callable[..., None]

    def __init__(self, parameter_list: ParameterList, typing: ScalarTyping):
        self._stats = Stats()
        self._parameter_list, self._typing = parameter_list, typing
        self._replays: Replays | None = None
        # `_begin_replays` later puts native code in front of both of these entry points.
        self._set_dispatch(self._bind_and_launch)
        self._launch_bound: Callable[..., Any] = self._launch
        by_id[id(self)] = self

    @property
    def stats(self) -> Stats:
        return self._stats

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the kernel's parameters."""
        return self._parameter_list.names

    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """One argument for each parameter, with keywords and defaults resolved."""
        return self._parameter_list.bind(args, kwargs)

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        """A function that launches on `grid`, on the current stream of its arrays' library."""
        return MethodType(self._on_current_stream, (grid,))  # Quicker to make than a partial.

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self._parameter_list.kernel_name
        hint = f"write {name}[grid](...), or launch(stream, grid, {name}, args)"
        raise UsageTypeError(f"the kernel {name} cannot be called without a grid", hint=hint)

    __iter__ = None  # Python would otherwise iterate through `__getitem__`, for ever.

    def _bind_and_launch(
        self, stream: Any, shape: tuple[Any, ...], /, *args: Any, **kwargs: Any
    ) -> None:
        self.dispatch_bound(stream, shape, self._parameter_list.bind(args, kwargs))

    def dispatch_bound(self, stream: Any, shape: tuple[Any, ...], args: Sequence[Any]) -> None:
        """Launch on what `bind` gave. Binding that again would nest a kernel's `*args`."""
        if callable(shape[0]):
            shape = shape[0](dict(zip(self.parameters, args))), *shape[1:]
        self._launch_bound(stream, shape, *args)

    @untraced
    def _launch(self, stream: Any, shape: tuple[Any, ...], /, *args: Any) -> Any:
        configuration = Configuration.parse(*shape)
        handle = stream_handle(stream)
        arguments = self.read_arguments(args, handle)
        device = launch.choose_device(arguments, handle)
        loaded, dependencies, result = self._select(arguments.signature, target_of(device))
        # Only repeated launches are recorded, so a first one never waits for the native launcher.
        is_repeat = loaded.is_on(device)
        site = launch.run(loaded, arguments, configuration, device, handle)
        if is_repeat and isinstance(site, DeviceSite) and launch.can_replay(site, arguments):
            replays = self._replays or self._begin_replays()
            replays.record(stream, shape, args, arguments, site, dependencies, result)
        return result

    def launch_once(
        self, arguments: Arguments, configuration: Configuration, stream: int | None
    ) -> Site | None:
        """Launch by the general path, and record nothing."""
        device = launch.choose_device(arguments, stream)
        loaded = self._select(arguments.signature, target_of(device)).loaded
        return launch.run(loaded, arguments, configuration, device, stream)

    def _begin_replays(self) -> Replays:
        from tilekit.runtime.native.replay import Replays

        hit_counter = ctypes.addressof(self.stats) + Stats.hits.offset
        replays = self._replays = Replays(self.parameters, self.rules, hit_counter)
        self._launch_bound = replays.before(self._launch)
        if self._parameter_list.plain_count is not None:  # Otherwise `*args` must be bound first.
            self._set_dispatch(replays.before(self._bind_and_launch))
        return replays

    def _forget_replays(self) -> None:
        if self._replays is not None:
            self._replays.clear()
            self._replays, self._launch_bound = None, self._launch
            self._set_dispatch(self._bind_and_launch)

    def _set_dispatch(self, dispatch: Callable[..., None]) -> None:
        self.dispatch, self._on_current_stream = dispatch, functools.partial(dispatch, None)

    def read_arguments(
        self, args: Sequence[Any], stream: int | None = None, specialize: bool = True
    ) -> Arguments:
        """Check bound arguments against the kernel's annotations, and find their signature."""
        return Arguments(self.parameters, self.rules, args, self._typing, stream, specialize)

    @property
    @abstractmethod
    def rules(self) -> tuple[Rule, ...]:
        """How each argument is read."""

    @abstractmethod
    def _select(self, signature: Signature, target: Target) -> Selection:
        """The code to launch for arguments of this signature."""
