"""Each function here is written once, and runs both on tiles and on NumPy's arrays."""

from functools import partial

import numpy as np

import tilekit as tk
from support.tiles import check, random


def agrees(function, *inputs, rtol=0):
    check(partial(function, tk), inputs, function(np, *inputs), rtol)


def test_subscripts():
    def cut(xp, x, at):
        return x[3], x[-1, 2], x[:, :8], x[..., 8:12], x[1:, 3:11:3], x[::-1, None, ::2], x[at].T

    agrees(cut, random((6, 12)), np.int32(-2))


def test_indexing_by_a_tile_and_flattening():
    def pick(xp, x):
        odd = xp.arange(7, -5, -2, dtype=np.int32)
        return odd, x[1:, odd], x[odd.reshape(2, -1) % 3], x.flatten(), x.T.ravel()

    agrees(pick, random((3, 10)))


def test_joining_and_reordering():
    def join(xp, x, y, indices):
        return (
            xp.concatenate([x, y, x], 1) if xp is np else xp.concat([x, y, x], 1),
            xp.stack([x, -x, xp.ones_like(x)], -1),
            *(xp.flip(x, 1), xp.roll(x, -2, 1), xp.triu(x, 1), xp.take(x, indices, 1)),
        )

    agrees(join, random((3, 5)), random((3, 2), np.float16), np.array([4, -1, 0], np.int32))


def test_statistics():
    def summarize(xp, x):
        return x.mean(), x.var(0), x.std(1, keepdims=True), (x > 1).any(0), (x > -1).all(1)

    agrees(summarize, random((3, 5)), rtol=1e-5)


def test_elementwise_functions_at_their_special_values():
    def apply(xp, x):
        return (
            *(x.clip(-1, 2), x.round(), xp.sign(x), xp.trunc(x), xp.copysign(2, x)),
            *(xp.isinf(x), xp.isfinite(x), xp.logical_xor(x, x > 1), xp.hypot(x, 3)),
        )

    x = np.array([-np.inf, -2.5, -0.0, 0, 0.5, 1.5, 7, np.inf, np.nan], np.float32)
    agrees(apply, x, rtol=1e-6)
