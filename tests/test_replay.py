"""The rules of replay, with a stand-in for CUDA's graphs. `test_cuda.py` has the real ones."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from splat4d.replay import PATIENCE, Replay

from descents import assert_alike, descend
from pretend_gpu import pretend_graphs


def accumulate(total, values, factor, power):
    total += (values * factor).sum() ** power
    return values + total


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(2, 3), st.integers(1, 2), st.integers(1, 5)), max_size=8))
def test_replays_do_what_calls_do_as_shapes_constants_and_state_change(runs):
    torch.manual_seed(0)
    totals, expected, replay = torch.zeros(2), torch.zeros(2), Replay(accumulate, in_place=1)
    with pretend_graphs():
        for which, size, power, repeats in runs:
            for _ in range(repeats):
                given = torch.randn(size), float(torch.rand(())), power
                torch.testing.assert_close(replay(totals[which], *given), accumulate(expected[which], *given))
    torch.testing.assert_close(totals, expected)


@pytest.mark.parametrize(
    ("sizes", "recordings"),
    [([1, 2] * 9, 0), ([1] * 9, 1), ([1] * PATIENCE + [2, 1] * 9, 1), ([1] * PATIENCE + [2] * PATIENCE, 2)],
)
def test_only_shapes_that_repeat_are_recorded(sizes, recordings):
    replay = Replay(torch.neg)
    with pretend_graphs() as graphs:
        for size in sizes:
            replay(torch.ones(size))
    assert len(graphs) == recordings


def test_replayed_steps_match_the_cpu_kernels():
    with pretend_graphs() as graphs:
        replayed = descend(torch.device("cpu"), torch_forms=True)
    assert len(graphs) == 6
    assert_alike(replayed, descend(torch.device("cpu"), torch_forms=False), 1e-3)
