import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from stagewise.runtime.extras import require
from stagewise.runtime.files import replacing
from stagewise.runtime.hashing import uniforms
from stagewise.runtime.sums import as_float, exact_sum


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e300, 1e300), max_size=40), st.integers(0, 40))
def test_exact_sums_agree_with_fsum_however_they_are_cut(values, cut):
    whole = exact_sum(np.array(values))
    np.testing.assert_array_equal(
        whole, exact_sum(np.array(values[:cut])) + exact_sum(np.array(values[cut:]))
    )
    assert as_float(whole) == pytest.approx(math.fsum(values), rel=1e-14, abs=1e-300)


def test_keyed_draws_are_uniform_and_independent():
    first, second = uniforms(0, np.arange(20_000)), uniforms(1, np.arange(20_000))
    assert stats.kstest(first, "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.03


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.txt", "old")]


def test_a_missing_optional_part_names_its_extra():
    with pytest.raises(ImportError, match=r"\[report\]"):
        require("a_module_that_is_not_installed", "report")
