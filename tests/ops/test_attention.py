import itertools

import pytest

from support import torch_references as references
from support.torch_references import DEVICE, assert_follows, assert_near, integers, normal, torch
from tilekit import ops


def test_grouped_queries_with_a_causal_window():
    q, k, v = normal(1, 270, 2, 80).transpose(1, 2), normal(1, 1, 150, 80), normal(1, 1, 150, 80)
    options = {"causal": True, "window": 70}  # The last queries see no key at all.
    assert_follows(
        lambda *x: ops.attention(*x, **options),
        lambda *x: references.attention(*x, **options),
        *(q, k, v),
    )


def test_a_ragged_batch_with_empty_sequences_and_spare_tokens():
    starts = [3, 3, 70, 71, 103, 103]

    def one_by_one(*tensors):
        out = torch.zeros_like(tensors[0])
        for start, stop in itertools.pairwise(starts):
            own = (x[start:stop].transpose(0, 1) for x in tensors)
            out[start:stop] = references.attention(*own, window=40).transpose(0, 1)
        return out

    tensors = [normal(110, 2, 16, dtype=torch.float32) for _ in "qkv"]
    ragged = {"starts": integers(starts, torch.int64), "window": 40}
    assert_follows(lambda *x: ops.attention(*x, **ragged), one_by_one, *tensors)


def test_both_passes_drop_the_same_weights():
    q, k, v = (normal(2, 2, 64, 64, dtype=torch.float16) for _ in "qkv")
    identity = torch.eye(64, dtype=q.dtype, device=DEVICE).expand_as(v).contiguous()

    def dropped(*tensors, seed=5):
        return ops.attention(*tensors, dropout=0.25, seed=seed)

    kept = dropped(q * 0, k, identity) != 0
    assert kept.double().mean().item() == pytest.approx(0.75, abs=0.02)
    assert len(kept.flatten(0, 1).unique(dim=0)) == 4
    assert not torch.equal(dropped(q, k, v, seed=None), dropped(q, k, v, seed=None))
    assert_follows(dropped, lambda *x: references.attention(*x, factors=kept / 0.75), q, k, v)


def test_decoding_ignores_what_lies_past_a_sequence():
    lengths, page = [530, 0, 17], 16
    q, k, v = normal(3, 6, 64), normal(120, page, 2, 64), normal(120, page, 2, 64)
    table = torch.randperm(120, generator=torch.Generator().manual_seed(0)).view(3, 40).to(DEVICE)
    expected = []
    for query, pages, length in zip(q.double(), table, lengths):
        own = (x[pages].flatten(0, 1)[:length].transpose(0, 1).double() for x in (k, v))
        expected.append(references.attention(query[:, None], *own)[:, 0])
        for cache in (k, v):
            cache[pages[length // page], length % page :] = torch.nan
    found = ops.paged_attention(q, k, v, table, integers(lengths))
    assert_near(found, torch.stack(expected), 1e-2)


def test_huge_float32_scores_pick_one_key():
    q, k, v = (normal(1, 1, 20, 16, dtype=torch.float32) for _ in "qkv")
    chosen = (q @ k.mT).argmax(3)[0, 0]
    out = ops.attention(q * 1e6, k * 1e6, v.requires_grad_())
    assert torch.equal(out, v[:, :, chosen])
    out.sum().backward()
    assert v.grad[0, 0, :, 0].tolist() == chosen.bincount(minlength=20).tolist()


def test_decoding_for_a_group_of_several_tiles():
    q, k, v = (normal(*shape, 8, dtype=torch.float32) for shape in [(1, 80), (1, 9, 2), (1, 9, 2)])
    found = ops.paged_attention(q, k, v, integers([[0, -1]]), integers([9]))
    keys, values = (x.double().transpose(1, 2) for x in (k, v))
    assert_near(found, references.attention(q.double()[:, :, None], keys, values)[:, :, 0], 1e-5)
