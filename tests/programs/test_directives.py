import pytest

import tilekit as tk
from support.launching import vector
from tilekit.programs.directives import has_line_info


@pytest.mark.parametrize("lineinfo", [False, True])
def test_local_memory_is_not_taken_for_line_info(lineinfo):
    @tk.simt.jit(lineinfo=lineinfo)
    def look_up(x, position):
        table = tk.simt.local.array(64, tk.float32)
        for n in range(x.size):
            table[n] = x[n]
        x[0] = table[position]

    ptx = look_up.compile(vector(), 3, arch="sm_80").ptx
    assert ".local" in ptx and has_line_info(ptx) == lineinfo
