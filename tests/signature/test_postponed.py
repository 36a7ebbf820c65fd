"""Annotations that reach tilekit as strings."""

from __future__ import annotations

import pickle
from typing import TYPE_CHECKING

import pytest

import tilekit as tk
from tilekit import simt

if TYPE_CHECKING:
    from decimal import Decimal

Size = int
GlobalSize = tk.Constant[int]


def signature_of(kernel, *arguments):
    return repr(kernel.read_arguments(arguments).signature)


@pytest.mark.parametrize("decorator", [tk.kernel, tk.kernel(debug=True), simt.jit])
def test_a_local_alias_hides_a_global_and_outlives_its_function(decorator):
    def make():
        Size = tk.Constant[int]  # noqa: F841

        @decorator
        def kernel(size: Size, quoted: "Size", pair: tuple[Size, Size]):  # noqa: UP037
            pass

        return kernel

    assert signature_of(make(), 8, 4, (2, 1)) == "(8, 4, (2, 1))"


def test_aliases_of_all_enclosing_scopes_are_found():
    Wide = tk.ScalarInt64

    def make():
        class Kernels:
            Fixed = tk.Constant

            @tk.kernel
            def kernel(wide: Wide, fixed: Fixed, unchecked: Decimal):  # noqa: N805
                pass

        return Kernels.kernel

    assert signature_of(make(), 1, 2, 3.0) == "(int64, 2, float)"


def test_copies_of_a_kernel_keep_its_aliases():
    def make():
        Fixed = tk.Constant[int]

        @tk.kernel
        def kernel(local: Fixed, from_module: GlobalSize, unchecked: Decimal):
            pass

        return kernel

    kernel = make()
    for copy in kernel.replace_hints(occupancy=2), pickle.loads(pickle.dumps(kernel)):
        assert signature_of(copy, 1, 2, 3.0) == "(1, 2, float)"


def test_an_alias_that_is_out_of_reach_is_an_error():
    def undecorated():
        Gone = tk.Constant[int]

        def function(size: Gone):
            pass

        return function

    @tk.kernel
    def early(size: Later):
        pass

    Later = tk.Constant[int]
    for kernel, name in (tk.kernel(undecorated()), "Gone"), (early, "Later"):
        with pytest.raises(TypeError, match=f"annotation '{name}' .* cannot be evaluated"):
            signature_of(kernel, 8)
