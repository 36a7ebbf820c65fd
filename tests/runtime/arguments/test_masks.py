from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.launching import scale, vector
from tilekit import simt

scale = tk.kernel(scale)


def capture(array):
    @simt.jit
    def read(out):
        out[0] = array[3]

    read[1, 1](vector(4))


USES = {
    "input": lambda x: scale[1](x, vector(4), 2.0),
    "output": lambda x: scale[1](vector(4), x, 1.0),
    "list": lambda x: tk.kernel(lambda arrays: None)[1]([vector(4), x]),
    "wrapper": lambda x: scale[1](
        SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__),
        vector(4),
        2.0,
    ),
    "to_device": tk.to_device,
    "rows": lambda x: tk.to_device([x, x]),
    "copy_to_device": lambda x: tk.to_device(vector(4)).copy_to_device(x),
    "copy_to_host": lambda x: tk.to_device(vector(4)).copy_to_host(x),
    "simt.to_device": simt.to_device,
    "simt copy_to_device": lambda x: simt.to_device(vector(4)).copy_to_device(x),
    "simt copy_to_host": lambda x: simt.to_device(vector(4)).copy_to_host(x),
    "assignment": lambda x: simt.to_device(vector(4)).__setitem__(slice(None), x),
    "variable": lambda x: tk.constant_memory(4, tk.float32).set(x),
    "captured": capture,
}


@pytest.mark.parametrize("use", USES)
def test_a_masked_array_is_taken_only_if_it_hides_nothing(use):
    values = np.ma.array(vector(4), mask=False)
    USES[use](values)
    values[3] = np.ma.masked
    with pytest.raises(tk.TileError, match="masked elements"):
        USES[use](values)
    assert_array_equal(values.data, vector(4))
