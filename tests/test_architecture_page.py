"""The excerpts of one matmul's stages in docs/architecture.md are what the compiler gives."""

import re
from pathlib import Path

import numpy as np
import pytest

import tilekit as tk
from tilekit.frontend.bytecode.decoding import decode, slot_names
from tilekit.frontend.bytecode.instructions import Opcode
from tilekit.ir.printer import format_kernel
from tilekit.passes import contracts

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text()
EXCERPTS = re.findall(r"<!-- stage: (\w+) -->\n```text\n(.*?)```", PAGE, re.DOTALL)


def listing(code):
    instructions, lines = [decode(code)], []
    for instruction in instructions:
        instructions += [each for each in instruction.successors if each not in instructions]
        opcode, argument = instruction.opcode, instruction.argument
        is_variable = opcode in (Opcode.LOAD, Opcode.STORE)
        lines.append(f"{opcode.name} {slot_names(code)[argument] if is_variable else argument}\n")
    return "".join(lines)


@pytest.fixture(scope="module")
def stages():
    """The text of each stage, and of the IR after each pass, by name."""
    texts, names = {}, {"np": np, "tk": tk}

    def record(name, kernel):
        texts[name] = format_kernel(kernel)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEKIT_CACHE_DIR", "off")
        patch.setattr(contracts, "observers", [*contracts.observers, record])
        exec(re.search(r"```py\n(@tk.kernel\ndef matmul.*?)```", PAGE, re.DOTALL)[1], names)
        for stage in ("tile_ir", "lowered_ir", "llvm_ir", "ptx"):
            texts[stage] = getattr(names["compiled"], stage)
    return texts | {"bytecode": listing(names["matmul"].py_func.__code__)}


def occurs_in(excerpt, text):
    """Whether the lines occur in order. `...` is any text, and each `%name` is any one value."""
    named, pattern = set(), ""
    for line in excerpt.splitlines():
        pattern += r"(?:.*\n)*?[ \t]*"
        for part in re.split(r"(\.\.\.|%\w+)", line.strip()):
            if part.startswith("%"):
                pattern += f"(?P={part[1:]})" if part in named else rf"(?P<{part[1:]}>%\w+)"
                named.add(part)
            else:
                pattern += ".*" if part == "..." else re.escape(part)
        pattern += r"\n"
    return re.match(pattern, text + "\n") is not None


@pytest.mark.parametrize("stage, excerpt", EXCERPTS, ids=[stage for stage, _ in EXCERPTS])
def test_the_excerpt_is_in_the_stage(stages, stage, excerpt):
    assert occurs_in(excerpt, stages[stage]), f"the stage is now\n{stages[stage]}"


def test_every_stage_has_an_excerpt():
    assert {"bytecode", "tile_ir", "lowered_ir", "llvm_ir", "ptx"} <= dict(EXCERPTS).keys()


def test_a_name_stands_for_one_value():
    assert occurs_in("%x = load ...\nstore %x", "%1 = load a\nwait\nstore %1")
    assert not occurs_in("%x = load ...\nstore %x", "%1 = load a\nwait\nstore %2")
