"""Linked CUDA C++, PTX and cubins."""

import io
import pickle
import subprocess

import ml_dtypes
import numpy as np
import pytest

import tilekit as tk
from support.devices import runs_on_gpu
from support.launching import output_of, start_python, vector
from support.linking import TRIPLE, float_function, launched, linked_code, on_threads, on_tiles
from tilekit import simt
from tilekit.compilation import CallingConvention, KernelSignature, export_kernel
from tilekit.programs.binaries import find_tool

pytest.importorskip("cuda.bindings")

TRIPLE_PTX = """
.version 7.1
.target sm_80
.address_size 64
.visible .func (.param .b32 result) triple(.param .b32 x) {
    .reg .f32 %value;
    ld.param.f32 %value, [x];
    mul.f32 %value, %value, 3.0;
    st.param.f32 [result], %value;
    ret;
}
"""


@pytest.fixture(params=["text", "cu", "ptx", "cubin"])
def triple(request, tmp_path):
    path = tmp_path / f"triple.{request.param}"
    path.write_text(TRIPLE if request.param == "cu" else TRIPLE_PTX)
    if request.param == "cubin":
        capability = tk.runtime.target.current_target().arch
        source = path.rename(path.with_suffix(".ptx"))
        command = [find_tool("ptxas"), "-c", f"-arch={capability}", "-o", path, source]
        subprocess.run(command, check=True)
    return float_function("triple", tk.CudaSource(TRIPLE) if request.param == "text" else path)


@pytest.mark.parametrize("reload", [False, True])
def test_each_kind_of_code_on_tiles(triple, reload):
    launched(on_tiles(triple), 1, x := vector(), reload=reload)
    assert x.tolist() == (3 * vector()).tolist()


def test_each_kind_of_code_on_threads(triple):
    launched(on_threads(triple), (2, 32), x := vector())
    assert x.tolist() == (3 * vector()).tolist()


@pytest.mark.parametrize(
    ("dtype", "type"),
    [
        (np.int8, "signed char"),
        (np.uint16, "unsigned short"),
        (np.int64, "int64_t"),
        (np.float16, "__half"),
        (ml_dtypes.bfloat16, "__nv_bfloat16"),
        (np.float64, "double"),
    ],
)
def test_the_calling_convention(dtype, type):
    text = f"""
        #include <stdint.h>
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        extern "C" __device__ {type} halve({type} x, bool really) {{
            return really ? ({type})((float)x / 2) : x;
        }}
    """
    halve = tk.declare_device("halve", dtype, [dtype, bool], tk.CudaSource(text))
    x = np.arange(-64, 64, 2).astype(dtype)
    expected = np.where(x != 4, x.astype("f8") / 2, 4).tolist()
    launched(on_tiles(lambda tile: halve(tile, tile != 4)), 1, x)
    assert x.tolist() == expected


def test_a_function_with_effects_runs_once_for_each_element():
    source = tk.CudaSource("""
        __device__ int tickets;
        extern "C" __device__ int take(int count) { return atomicAdd(&tickets, count); }
    """)
    take = tk.declare_device("take", tk.int32, [tk.int32], link=[source])

    @tk.kernel
    def draw(out):
        tickets = take(tk.ones((4,), tk.int32))
        tk.store(out, (0, 0), tk.broadcast_to(tickets + 100 * take(0), (256, 4)))

    launched(draw, 1, out := np.zeros((256, 4), np.int32))
    assert sorted(out[0]) == [400, 401, 402, 403] and (out == out[0]).all()


def test_functions_share_a_source_and_a_name_with_the_kernel():
    source = tk.CudaSource(TRIPLE + 'extern "C" __device__ float apply(float x) { return x + 1; }')
    triple, increment = float_function("triple", source), float_function("apply", source)
    launched(on_tiles(lambda tile: triple(increment(tile)), max_registers=32), 1, x := vector())
    assert x.tolist() == (3 * vector() + 3).tolist()


def test_arrays_of_every_space_as_pointers():
    source = tk.CudaSource("""
        extern "C" __device__ void add_into(float* to, const float* from) {
            for (int n = 0; n < 2; ++n) to[n] += from[n];
        }
    """)
    types = [tk.pointer(tk.float32), tk.pointer(tk.float32, readonly=True)]
    add_into = tk.declare_device("add_into", None, types, link=[source])
    table = tk.constant_memory(2, np.float32)
    table.set([10, 20])

    @simt.jit
    def relay(x, out):
        own, shared = simt.local.array(2, np.float32), simt.shared.array(2, np.float32)
        own[:] = shared[:] = 0
        add_into(own, table)
        add_into(own, x[2:])
        add_into(shared, own)
        add_into(out[1], shared)

    x, out = vector(4), np.zeros((2, 2), np.float32)
    x.flags.writeable = False
    launched(relay, (1, 1), x, out)
    assert out.tolist() == [[0, 0], [12, 23]]


@pytest.mark.parametrize("reload", [False, True])
def test_headers_from_a_mapping_a_callback_and_a_folder(tmp_path, reload):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/square.cuh").write_text('#include "body.cuh"')
    (tmp_path / "parts/body.cuh").write_text("#define SQUARE(x) ((x) * (x))")
    mapped = tk.CudaSource(
        '#include "a/negate.cuh"\n#include <parts/square.cuh>\n'
        'extern "C" __device__ float first(float x) { return SQUARE(negate(x)); }',
        headers={"a/negate.cuh": "template <class T> __device__ T negate(T x) { return -x; }"},
        include_dirs=[tmp_path],
    )
    called_back = tk.CudaSource(
        '#include "outer.h"\nextern "C" __device__ float second(float x) { return ROOT(x) + K; }',
        headers={"outer.h": '#include "inner.h"', "inner.h": "#define ROOT sqrtf"}.get,
        options=["--use_fast_math", "-DK=1", "--use_fast_math"],
    )
    first, second = float_function("first", mapped), float_function("second", called_back)
    launched(on_tiles(lambda tile: second(first(tile))), 1, x := vector(), reload=reload)
    np.testing.assert_allclose(x, vector() + 1, rtol=1e-6)


@pytest.mark.parametrize("include", ['#include "gain.h"', '#define GAIN "gain.h"\n#include GAIN'])
def test_a_new_answer_from_a_headers_function_is_noticed(include):
    headers = {"gain.h": "#define FACTOR 2"}
    source = tk.CudaSource(f"{include}\n{TRIPLE.replace('3', 'FACTOR')}", headers.get)
    kernel = on_tiles(float_function("triple", source))
    first = kernel.compile(vector(), arch="sm_80")
    assert kernel.compile(vector(), arch="sm_80") is first
    headers["gain.h"] = "#define FACTOR 5"
    (linked,) = kernel.compile(vector(), arch="sm_80").code.program("cuda").linked
    assert b"0f40A00000" in linked.code


@pytest.mark.parametrize("as_callback", [False, True])
def test_given_headers_include_their_neighbours_and_standard_headers(as_callback):
    headers = {
        "lib/all.h": '#pragma once\n#include "../lib/root.h"',
        "lib/root.h": '#pragma once\n#include "all.h"\n#include <cmath>\n#define ROOT std::sqrt',
    }
    text = '#include "lib/all.h"\nextern "C" __device__ float root(float x) { return ROOT(x); }'
    source = tk.CudaSource(text, headers.get if as_callback else headers)
    assert "sqrt.rn.f32" in linked_code(float_function("root", source))


def test_thrust_headers():
    source = tk.CudaSource("""
        #include <thrust/iterator/counting_iterator.h>
        extern "C" __device__ float fifth(float x) { return thrust::counting_iterator<int>(x)[5]; }
    """)
    launched(on_threads(float_function("fifth", source)), (1, 64), x := vector())
    assert x.tolist() == (vector() + 5).tolist()


CUB = """
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>

extern "C" __device__ void sort_across_block(float* items) {
    using Sort = cub::BlockRadixSort<float, THREADS, ITEMS>;
    __shared__ typename Sort::TempStorage storage;
    Sort(storage).Sort(*reinterpret_cast<float (*)[ITEMS]>(items));
}

extern "C" __device__ float sum_across_block(float part) {
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ typename Reduce::TempStorage storage;
    return Reduce(storage).Sum(part);
}
"""


@pytest.mark.parametrize("reload", [False, True])
def test_a_thread_kernel_sorts_and_normalizes_with_cub(reload):
    cub = tk.CudaSource(CUB, options=["-DTHREADS=64", "-DITEMS=4"])
    sort = tk.declare_device("sort_across_block", None, [tk.pointer(tk.float32)], link=[cub])
    add_up = float_function("sum_across_block", cub)

    @simt.jit
    def normalize(rows):
        row = rows[simt.threadIdx.x]
        items, total = simt.local.array(4, np.float32), simt.shared.array(1, np.float32)
        items[:] = row
        sort(items)
        partial = add_up(items[0] + items[1] + items[2] + items[3])
        if simt.threadIdx.x == 0:
            total[0] = partial
        simt.syncthreads()
        for n in range(4):
            row[n] = items[n] / total[0]

    x = np.random.default_rng(0).permutation(vector(256))
    launched(normalize, (1, 64), x.reshape(64, 4), reload=reload)
    np.testing.assert_allclose(x, vector(256) / vector(256).sum(), rtol=1e-6)


def test_a_changed_file_or_header_compiles_again(tmp_path):
    source, header = tmp_path / "offset.cu", tmp_path / "amount.h"
    text = '#include "amount.h"\nextern "C" __device__ float offset(float x) { return x + K; }'
    source.write_text(text)
    header.write_text("#define K 2")
    offset = float_function("offset", source)
    kernel, x = on_tiles(offset), vector()
    first = kernel.compile(x, arch="sm_80")
    assert kernel.compile(x, arch="sm_80") is first and "0f40000000" in linked_code(offset)
    header.write_text("#define K 4")
    second = kernel.compile(x, arch="sm_80")
    assert second is not first and "0f40800000" in linked_code(offset)
    source.write_text(text.replace("+ K", "+ K * K"))
    assert kernel.compile(x, arch="sm_80") is not second and "0f41800000" in linked_code(offset)


@pytest.mark.parametrize("include", ['#include "k.h"', '#define NAME "k.h"\n#include NAME', ""])
def test_the_cache_covers_a_header_however_it_is_named(tmp_path, include):
    text = include + '\nextern "C" __device__ float offset(float x) { return x + K; }'
    options = [f"--include-path={tmp_path}", *([] if include else ["--pre-include=k.h"])]
    offset = float_function("offset", tk.CudaSource(text, options=options))
    for amount, bits in ((2, "0f40000000"), (4, "0f40800000")):
        (tmp_path / "k.h").write_text(f"#define K {amount}")
        assert bits in linked_code(offset)


def test_the_cache_covers_given_headers_and_options():
    text = '#include "k.h"\nextern "C" __device__ float offset(float x) { return x + K * M; }'
    for k, m, bits in ((1, 2, "0f40000000"), (2, 2, "0f40800000"), (2, 4, "0f41000000")):
        source = tk.CudaSource(text, {"k.h": f"#define K {k}"}.get, options=f"-DM={m}")
        assert bits in linked_code(float_function("offset", source))


def test_a_pickled_kernel_keeps_its_source_and_is_cached():
    data = pickle.dumps(on_tiles(float_function("triple", tk.CudaSource(TRIPLE))))
    pickle.loads(data).compile(x := vector(), arch=None if runs_on_gpu() else "sm_90")
    restored = pickle.loads(data)
    launched(restored, 1, x)
    assert x[1] == 3 and (restored.stats.disk_hits, restored.stats.compiles) == (1, 0)


def test_an_exported_cubin_has_the_linked_code():
    kernel = on_tiles(float_function("triple", tk.CudaSource(TRIPLE)))
    convention, file = CallingConvention.cutile_python_v2(), io.BytesIO()
    signature = KernelSignature.from_kernel_args(kernel, (vector(),), convention)
    export_kernel(kernel, [signature], file, gpu_code="sm_90", output_format="cubin")
    assert b".text.triple" in file.getvalue()


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ("absent.cu", "cannot read .*absent.cu.*No such file"),
        (tk.CudaSource("this is no C++"), r"source.cu\(1\): error"),
        (tk.CudaSource('#include "absent.h"'), 'cannot open source file "absent.h"'),
        (tk.CudaSource(TRIPLE, options=["--no-such-option"]), "no-such-option"),
        (tk.CudaSource('#include "a.h"', headers={}.__getitem__), "raised KeyError"),
        (tk.CudaSource(""), "unresolved symbol.*triple"),
        (tk.CudaSource(TRIPLE.replace('extern "C"', "")), 'extern "C"'),
    ],
)
def test_bad_code_is_reported_on_the_line_of_the_call(link, message):
    with pytest.raises(tk.TileError, match=message) as error:
        on_tiles(float_function("triple", link)).compile(vector(), arch="sm_90")
    assert "function(tk.load" in str(error.value)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extern "C" __device__ float absent(float);' + TRIPLE.replace("3", "absent(x)"), "absent"),
        (TRIPLE.replace("float x", "double x, double y"), "triple"),
    ],
)
def test_the_linker_s_log_is_reported(text, message):
    with pytest.raises(tk.TileError, match=f"(?s)cannot link.*{message}"):
        on_tiles(float_function("triple", tk.CudaSource(text)))[1](vector())


def test_the_cpu_target_refuses_gpu_code(triple, monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")
    with pytest.raises(tk.TileUnsupportedFeatureError, match="CPU target cannot run foreign"):
        on_tiles(triple)[1](vector())


def test_a_kernel_that_links_nothing_imports_none_of_this():
    script = (
        "import sys, numpy, tilekit as tk; tk.kernel(lambda x: None)[1](numpy.ones(1));"
        "print([m for m in sys.modules if m.endswith(('nvrtc', '_sources', 'runtime.variables'))])"
    )
    assert output_of(start_python("-c", script, TILEKIT_TARGET="cpu")) == "[]"
