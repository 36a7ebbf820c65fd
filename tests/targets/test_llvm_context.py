from support.launching import output_of, start_python

# Interrupts each kind of work at every line near LLVM that it reaches, and keeps the exception
# in a cycle, so that the garbage collector chooses the order in which things are freed.
SCRIPT = """
import gc, itertools, sys
from tilekit.arch import Arch
from tilekit.errors import TileError
from tilekit.ir.core import Source
from tilekit.options import Options
from tilekit.targets import linking
from tilekit.targets.host.toolchain import LinkedObject, compile_object
from tilekit.targets.nvptx.toolchain import compile_ptx

TEXT = "define void @f() { ret void }"
linking._try_compiling = lambda *args: None  # It would start a process each time.

def link(text):
    linking.link_llvm_ir(TEXT, [Source("g.ll", text.encode())], "sm_80")

def interrupt_at(step):
    steps = itertools.count()
    def trace(frame, event, argument):
        if frame.f_code.co_name == "_dispose":  # Python would swallow the exception.
            return None
        if event == "line" and frame.f_code.co_filename.endswith(FILES) and next(steps) == step:
            raise KeyboardInterrupt
        return trace
    return trace

FILES = "module.py", "linker.py", "orcjit.py", "toolchain.py", "linking.py", "llvm_context.py"
code, caught = compile_object(TEXT), 0
gc.freeze()
for work in (
    lambda: compile_object(TEXT, optimize=True),
    lambda: compile_ptx(TEXT, Arch(80), Options()),
    lambda: link("define void @g() { ret void }"),
    lambda: link("define i8 @g() { %a = add i8 %a, 1  ret i8 %a }"),
    lambda: LinkedObject(code, "f"),
):
    for step in itertools.count():
        sys.settrace(interrupt_at(step))
        try:
            result, is_done = work(), True
        except (KeyboardInterrupt, TileError) as error:
            error.itself, is_done = error, isinstance(error, TileError)
            caught += 1
        sys.settrace(None)
        result = None
        gc.collect()
        if is_done:
            break
print(caught)
"""


def test_an_exception_from_anywhere_in_llvm_can_be_kept_and_dropped():
    # With this variable glibc spoils freed memory, so that a use of it crashes.
    assert int(output_of(start_python("-c", SCRIPT, MALLOC_PERTURB_=165))) > 100
