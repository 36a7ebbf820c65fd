import os
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.devices import runs_on_gpu

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other tests share the GPU.
jax = pytest.importorskip("jax")
jnp = jax.numpy

from tilekit.jax import InputOutput, OutputPlaceholder, cutile_call  # noqa: E402


@pytest.fixture(autouse=True)
def on_the_kernels_device():
    with jax.default_device(jax.devices(None if runs_on_gpu() else "cpu")[0]):
        yield


@tk.kernel
def scale(x, out, factor, TILE: tk.Constant[int] = 16):
    i = tk.bid(0)
    tk.store(out, i, (tk.load(x, i, TILE) * factor).astype(out.dtype))


@tk.kernel
def exchange(old, pair: tuple):
    new, state = pair
    tk.store(old, 0, tk.load(state, 0, 16))
    tk.store(state, 0, tk.load(new, 0, 16))


def like(x):
    return OutputPlaceholder(x.shape, x.dtype)


def triple(x):
    return cutile_call((tk.cdiv(len(x), 16),), scale, (x, like(x), 3))


@pytest.mark.parametrize("dtype", [jnp.int32, jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_a_kernel_runs_between_other_operations(transform, dtype):
    x = jnp.arange(40, dtype=dtype)
    assert_array_equal(transform(lambda x: triple(x + 1) - 2)(x), 3 * (x + 1) - 2)


def test_outputs_come_in_order_and_inputs_keep_their_values():
    new, state = jnp.arange(16), jnp.ones(16, jnp.int32)
    swap = jax.jit(
        lambda new, state: cutile_call(1, exchange, (like(new), (new, InputOutput(state))))
    )
    old, updated = swap(new, state)
    assert_array_equal([old, updated, state], [np.ones(16), np.arange(16), np.ones(16)])


def test_a_dataclass_may_hold_arrays_and_numbers():
    @dataclass(frozen=True)
    class Affine:
        offset: object
        slope: int

    @tk.kernel
    def apply(line, x):
        tk.store(x, 0, tk.load(line.offset, 0, 16) + line.slope * tk.load(x, 0, 16))

    x = jnp.arange(16)
    assert_array_equal(cutile_call(1, apply, (Affine(x + 1, 2), InputOutput(x))), 3 * x + 1)


def test_numbers_that_compare_equal_are_different_calls():
    x = jnp.array([2**24 + 1])
    assert cutile_call(1, scale, (x, like(x), 1)) == 2**24 + 1
    assert cutile_call(1, scale, (x, like(x), 1.0)) == 2**24


def test_calls_work_under_vmap_and_in_loops():
    x = jnp.arange(60).reshape(3, 20)
    assert_array_equal(jax.vmap(triple)(x), 3 * x)
    assert_array_equal(jax.lax.fori_loop(0, 4, lambda _, row: triple(row), x[0]), 81 * x[0])


def test_the_program_holds_one_custom_call_and_no_host_transfer():
    text = jax.jit(triple).lower(jnp.ones(16)).as_text()
    assert text.count("custom_call") == 1 and "callback" not in text


def test_mistakes_are_reported_while_tracing():
    x = jnp.ones(16)
    with pytest.raises(ValueError, match="writes to 'out', but JAX arrays are immutable"):
        jax.eval_shape(lambda x: cutile_call(1, scale, (x, x, 3)), x)
    with pytest.raises(tk.TileError, match="'TILE': expected a constant"):
        jax.eval_shape(lambda tile: cutile_call(1, scale, (x, like(x), 3, tile)), 16)
    with pytest.raises(tk.TileError, match="-24"):
        jax.eval_shape(lambda x: cutile_call(1, scale, (x, like(x), 3, -24)), x)
    with pytest.raises(TypeError, match="expected a kernel"):
        cutile_call(1, triple, (x,))


def test_an_error_at_run_time_reaches_the_caller():
    @tk.kernel(debug=True)
    def insist(x, out):
        tk.assert_(tk.load(x, 0, ()) > 0, "not positive")
        tk.store(out, 0, 1.0)

    x = jnp.zeros(1)
    with pytest.raises(Exception, match="not positive"):
        jax.block_until_ready(cutile_call(1, insist, (x, like(x))))
    assert triple(x + 1) == 3


def test_a_kernel_may_take_any_number_of_arguments():
    @tk.kernel
    def copy(*pair):
        tk.store(pair[1], 0, tk.load(pair[0], 0, 16))

    x = jnp.arange(16)
    assert_array_equal(cutile_call(1, copy, (x, like(x))), x)


def test_an_output_may_have_one_of_our_dtypes():
    x = jnp.ones(16)
    assert cutile_call(1, scale, (x, OutputPlaceholder(16, tk.bfloat16), 2)).dtype == "bfloat16"
    with pytest.raises(TypeError, match="must be a tuple"):
        cutile_call(1, scale, x)


def test_a_direct_launch_only_reads_jax_arrays():
    x, out = jnp.arange(16.0), np.zeros(16, np.float32)
    with pytest.raises(ValueError, match="(?s)'out' is read-only.*cutile_call"):
        scale[1](out, x, 2.0)
    scale[1](x, out, 2.0)
    assert_array_equal([x, out], [np.arange(16), 2 * np.arange(16)])
    with pytest.raises(TypeError, match="(?s)'x': JAX is tracing it.*cutile_call"):
        jax.jit(lambda x: scale[1](x, out, 2.0))(x)


def test_no_wrapper_lets_a_launch_write_a_jax_array():
    x = jnp.ones(16)
    wrapper = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    for out in (x, wrapper, tk.simt.as_cuda_array(x)[::2]):
        with pytest.raises(tk.TileError, match="'out' is read-only"):
            scale[1](x, out, 2.0)
    assert_array_equal(x, 1)


def test_each_shard_gets_its_own_launch():
    devices = jax.devices(None if runs_on_gpu() else "cpu")
    mesh, rows = jax.sharding.Mesh(devices, ("rows",)), jax.sharding.PartitionSpec("rows")

    def own_part(x):
        # A loop insists that what it carries goes on varying from device to device.
        return jax.lax.psum(triple(x), "rows") + jax.lax.fori_loop(0, 1, lambda _, x: triple(x), x)

    x = jnp.ones(32 * len(devices))
    result = jax.jit(jax.shard_map(own_part, mesh=mesh, in_specs=rows, out_specs=rows))(x)
    assert_array_equal(result, 3 * len(devices) + 3)


def test_a_new_trace_sees_changed_host_state():
    settings = SimpleNamespace(step=1)
    add = tk.kernel(lambda x, out: tk.store(out, 0, tk.load(x, 0, 16) + settings.step))
    x = jnp.zeros(16)
    for settings.step in (1, 2):
        assert_array_equal(cutile_call(1, add, (x, like(x))), settings.step)


@pytest.mark.gpu
def test_later_steps_do_not_go_back_into_python(monkeypatch):
    @tk.kernel
    def square(a, out):
        total = tk.zeros((128, 128), tk.float32)
        for k in range(tk.num_tiles(a, 1, (128, 64))):
            tile = tk.load(a, (0, k), (128, 64))
            total = tk.mma(tile, tile.transpose(), total)
        tk.store(out, (0, 0), total)

    step = jax.jit(lambda a: cutile_call(1, square, (a, OutputPlaceholder((128, 128), "float32"))))
    inputs = [jnp.full((128, 256), n, jnp.bfloat16) for n in range(4)]
    step(inputs[0]).block_until_ready()
    monkeypatch.setattr("tilekit.jax._calls", None)
    for n, a in enumerate(inputs):
        assert_array_equal(step(a), 256 * n * n)
