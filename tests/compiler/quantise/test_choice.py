from itertools import compress, product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from convspec.compiler.quantise.closure import best_closure


@given(
    st.lists(st.integers(-9, 9), min_size=6, max_size=6),
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=9),
)
def test_the_closure_is_the_best_of_all(gains, needs):
    subsets = (set(compress(range(6), mask)) for mask in product((0, 1), repeat=6))
    closed = [each for each in subsets if all(b in each for a, b in needs if a in each)]
    best = max(closed, key=lambda each: (np.sum([gains[i] for i in each]), -len(each)))
    assert best_closure(dict(enumerate(gains)), needs) == best
