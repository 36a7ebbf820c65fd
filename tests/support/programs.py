"""Source text that runs twice: as a kernel, and as plain Python on `numpy_tiles`."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

import tilekit
from support import numpy_tiles

DATA_BOUND = 3  # The greatest magnitude in an array, before the program runs.


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    storage: str

    def create(self, seed):
        """A view with this storage, and the buffer under it, all of which is compared."""
        dtype = np.dtype(getattr(ml_dtypes, self.dtype, self.dtype))
        *rows, columns = self.shape[::-1] if self.storage == "transposed" else self.shape
        width = {"gaps": 2 * columns, "offset": columns + 1, "padded": (columns // 16 + 1) * 16}
        least = 0 if dtype.kind == "u" else -DATA_BOUND
        shape = (*rows, width.get(self.storage, columns))
        buffer = np.random.default_rng(seed).integers(least, DATA_BOUND + 1, shape).astype(dtype)
        window = {"gaps": np.s_[::2], "offset": np.s_[1:], "reversed": np.s_[::-1]}
        view = buffer[..., window.get(self.storage, np.s_[:columns])]
        return view.T if self.storage == "transposed" else view, buffer


def _add_tile(array, index, tile):
    array.tiled_view(tile.shape).atomic_store_add(index, tile)


class Program(NamedTuple):
    lines: list[str]
    arrays: dict[str, Array]
    blocks: int
    trips: int
    options: dict[str, int]

    @property
    def source(self):
        header = f"def program({', '.join(['trips', *self.arrays])}):"
        return "\n    ".join([header, "block = tk.bid(0)", *self.lines]) + "\n"

    def __str__(self):
        arrays = [f"# {name}: {array}" for name, array in self.arrays.items()]
        launch = f"# {self.blocks} blocks, trips = {self.trips}, options = {self.options}"
        return "\n".join([launch, *arrays, self.source])

    def _run(self, language, launch):
        scope = {
            "tk": language,
            "add_tile": _add_tile if language is tilekit else language.add_tile,
        }
        exec(self.source, scope)
        made = [array.create(seed) for seed, array in enumerate(self.arrays.values())]
        launch(scope["program"], self.blocks, self.trips, *(view for view, _ in made))
        return {name: buffer for name, (_, buffer) in zip(self.arrays, made)}

    def expected(self):
        return self._run(numpy_tiles, numpy_tiles.launch)

    def check(self, assemble=False):
        def launch(function, blocks, *arguments):
            kernel = tilekit.kernel(function, **self.options)
            kernel[blocks](*arguments)
            assert not assemble or kernel.compile(*arguments).cubin

        expected = self.expected()
        for name, actual in self._run(tilekit, launch).items():
            wrong = np.count_nonzero(actual != expected[name])
            assert not wrong, f"{wrong} of the {actual.size} elements of {name} differ"
