"""Kernels are compiled with a private option of Numba's, which must change nothing but speed."""

import numba
import numpy as np
import pytest

from abo_core.compute import top
from abo_core.compute.jit import kernel, with_fixed_types


def test_a_kernel_without_reference_counts_equals_an_ordinary_one():
    keys = np.random.default_rng(0).permutation(1000)
    ours, theirs = np.empty((2, 21), np.int64)
    top.keep_best(keys.copy(), len(keys), ours)
    numba.njit(top.keep_best.py_func)(keys.copy(), len(keys), theirs)
    assert ours.tolist() == theirs.tolist() == list(range(999, 978, -1))


def test_the_option_is_still_heeded():
    def allocating():
        return np.zeros(3).sum()

    assert numba.njit(allocating)() == 0
    with pytest.raises(numba.TypingError, match="zeros"):
        kernel(allocating)()


@pytest.mark.parametrize("checks_bounds", [0, 1])
def test_fixed_types_change_no_result(monkeypatch, checks_bounds):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", checks_bounds)
    total = with_fixed_types(numba.njit(lambda values, start: values.sum() + start))
    assert [total(np.arange(count), 2) for count in (3, 0, 5)] == [5, 2, 12]
