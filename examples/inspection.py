"""Read what the compiler made of a kernel, for any GPU and without one."""

import numpy as np

import tilekit as tk
from tilekit.ops.products import multiply


def lines_with(word, text):
    return [line.strip() for line in text.splitlines() if word in line]


def main():
    a = np.ones((256, 256), np.float16)
    arguments = a, a, np.empty_like(a), 128, 128, 64

    for arch, instruction in [("sm_80", "mma.sync"), ("sm_90", "wgmma.mma_async")]:
        compiled = multiply.compile(*arguments, arch=arch)
        print(f"== {arch}: {compiled.threads} threads, {compiled.shared_bytes} bytes shared")
        print(*compiled.remarks, sep="\n")
        uses = lines_with(instruction, compiled.ptx)
        assert uses, f"the PTX for {arch} has no {instruction}"
        print(f"{len(uses)} x {uses[0].split()[0]}")

    print("== The tile IR for sm_90")
    print(compiled.tile_ir)
    print("== The kernel's heading in LLVM IR")
    print(*lines_with("ptx_kernel", compiled.llvm_ir), sep="\n")

    restored = tk.CompiledKernel.deserialize(multiply.compile(*arguments).serialize())
    restored[2 * 2](*arguments)
    np.testing.assert_array_equal(arguments[2], a @ a)
    print("== A serialized kernel, loaded again, matches NumPy")


if __name__ == "__main__":
    main()
