import os

import pytest

import tilekit as tk
from support.launching import output_of, scale, start_python, vector
from tilekit import libdevice_file
from tilekit.programs import cache, container
from tilekit.programs.build import describe_entry

SCRIPT = """\
import sys
import numpy as np
import tilekit as tk
import shaping

GAIN = 3

@tk.kernel
def apply(x):
    tk.store(x, (0,), shaping.outer(tk.load(x, (0,), (4,))) * GAIN)

x = np.arange(4, dtype=np.int32)
apply[1](x)
print(x.tolist(), "compiled" if "tilekit.passes.pipeline" in sys.modules else "cached")
"""
MODULE = """\
def inner(tile):
    return tile + 10

def outer(tile):
    return inner(tile)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def script(tmp_path):
    (tmp_path / "shaping.py").write_text(MODULE)
    (tmp_path / "scaling.py").write_text(SCRIPT)
    return tmp_path / "scaling.py"


def scaled(shift, gain):
    return str([(value + shift) * gain for value in range(4)])


def edit_keeping_size_and_time(path, old, new):
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def launch_anew(**options):
    """Whether a new kernel object found its code on disk."""
    kernel, out = tk.kernel(scale, **options), vector()
    kernel[4](vector(), out, 2.0)
    assert out[-1] == 126 and kernel.stats.compiles + kernel.stats.disk_hits == 1
    return kernel.stats.disk_hits == 1


def test_a_second_process_compiles_only_after_an_edit(script):
    assert output_of(start_python(script)) == f"{scaled(10, 3)} compiled"
    assert output_of(start_python(script)) == f"{scaled(10, 3)} cached"
    edit_keeping_size_and_time(script, "GAIN = 3", "GAIN = 8")
    assert output_of(start_python(script)) == f"{scaled(10, 8)} compiled"
    edit_keeping_size_and_time(script.with_name("shaping.py"), "+ 10", "+ 20")
    assert output_of(start_python(script)) == f"{scaled(20, 8)} compiled"


def test_a_hit_for_a_gpu_imports_no_part_of_the_back_end(script):
    script.write_text(
        SCRIPT.partition("apply[1]")[0]
        + "apply.compile(x, arch='sm_90').ptx\n"
        + "heavy = ('llvmlite', 'tilekit.passes', 'tilekit.codegen', 'tilekit.targets')\n"
        + "print(sum(name.startswith(heavy) for name in sys.modules))"
    )
    assert int(output_of(start_python(script))) > 0
    assert int(output_of(start_python(script))) == 0


def test_processes_share_a_cold_cache_and_survive_its_damage(script, folder):
    processes = [start_python(script) for _ in range(3)]
    assert [output_of(each).rpartition(" ")[0] for each in processes] == [scaled(10, 3)] * 3
    (entry,) = folder.iterdir()
    os.truncate(entry, entry.stat().st_size // 2)
    assert output_of(start_python(script)) == f"{scaled(10, 3)} compiled"


def test_options_and_the_compiler_are_in_the_key(monkeypatch):
    assert [launch_anew(), launch_anew(), launch_anew(opt_level=1)] == [False, True, False]
    monkeypatch.setenv("TILEKIT_OPTIONS", "fastmath=1")
    assert not launch_anew()
    monkeypatch.setattr(cache, "compiler_digest", lambda: "another version")
    assert not launch_anew()


def test_an_installation_without_sources_is_in_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "runtime" / "cache.pyc"))
    digests = set()
    for release in (b"first", b"second"):
        (tmp_path / "errors.pyc").write_bytes(release)
        digests.add(cache.compiler_digest.__wrapped__())
    assert len(digests) == 2


def test_an_entry_of_another_version_can_be_listed():
    cache.write(cache.make_key("other"), container.pack([b"{}", b"", b""]))
    assert "another version" in describe_entry(*cache.entries())


def test_a_kernel_that_has_moved_names_its_new_line():
    source = "def check(x):\n    tk.assert_(x > 0)"
    for line in (2, 5):
        scope = {"tk": tk}
        exec("\n" * (line - 2) + source, scope)
        with pytest.raises(tk.TileError) as caught:
            tk.kernel(scope["check"], debug=True)[1](-1)
        assert caught.value.location.line == line


def test_an_entry_that_is_altered_or_misnamed_is_a_miss(folder):
    first, second = cache.make_key("first"), cache.make_key("second")
    cache.write(first, b"code")
    assert cache.read(first) == b"code"
    (entry,) = folder.iterdir()
    data = entry.read_bytes()
    entry.with_stem(second).write_bytes(data)
    assert cache.read(second) is None
    for position in range(len(data)):
        entry.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        assert cache.read(first) is None


@pytest.mark.parametrize(
    "setting", ["off", "occupied/cache", "x" * 300], ids=["off", "file", "long"]
)
def test_a_cache_that_is_off_or_cannot_be_written(setting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "occupied").write_text("a file, where a folder is needed")
    monkeypatch.setenv("TILEKIT_CACHE_DIR", setting)
    monkeypatch.setenv("TILEKIT_CACHE_SIZE", "1")  # Each write then looks for entries to evict.
    assert [launch_anew(), launch_anew()] == [False, False]
    assert os.listdir(tmp_path) == ["occupied"]


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def write_half(path, data):
        with open(path, "wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(folder), "write_bytes", write_half)
    assert not launch_anew()
    assert not list(folder.iterdir())


def test_eviction_drops_the_least_recently_used_and_nothing_foreign(folder, monkeypatch):
    monkeypatch.setenv("TILEKIT_CACHE_SIZE", "4k")
    keys = [cache.make_key(str(number)) for number in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.write(key, bytes(1000))
        os.utime(folder / f"{key}.tilekit", (age, age))
    (folder / "notes.tilekit").write_bytes(bytes(10_000))
    cache.read(keys[0])
    cache.write(keys[3], bytes(1000))
    assert [cache.read(key) is not None for key in keys] == [True, False, True, True]
    cache.clear()
    assert os.listdir(folder) == ["notes.tilekit"]


def test_constants_that_differ_share_no_entry_even_if_their_code_is_the_same():
    @tk.kernel
    def fill(x, value: tk.Constant):
        tk.store(x, (0,), tk.full((4,), value, tk.float32))

    for value in (1, 1.0, True):
        fill[1](vector(), value)
    assert (fill.stats.compiles, fill.stats.disk_hits) == (3, 0)


@pytest.mark.gpu
def test_a_second_process_replays_launches_without_compiling_the_launcher():
    script = """if True:
        import numpy as np, tilekit as tk
        from tilekit.runtime.native import replay
        compiled, compile_object = [], replay.compile_object
        replay.compile_object = lambda *a, **k: compiled.append(a) or compile_object(*a, **k)
        bump = tk.kernel(lambda x: tk.store(x, (0,), tk.load(x, (0,), (4,)) + 1))
        x = tk.to_device(np.zeros(4))
        for _ in range(5):
            bump[1](x)
        print(len(compiled))
    """
    assert [output_of(start_python("-c", script)) for _ in range(2)] == ["1", "0"]


def test_another_libdevice_is_a_miss(monkeypatch):
    def compiles():
        kernel = tk.kernel(scale)
        kernel.compile(vector(), vector(), 2.0, arch="sm_80")
        return kernel.stats.compiles

    assert (compiles(), compiles()) == (1, 0)
    monkeypatch.setattr(libdevice_file, "read_libdevice", lambda: b"a later release")
    assert compiles() == 1
