"""Quantised models, which no float limit fits."""

import numpy as np

from convspec.diagnostics import error
from convspec.diagnostics.wording import listing, quoted
from convspec.runtime.verify.pairing import Pair
from convspec.runtime.verify.samples import Sampler
from convspec.runtime.verify.verification import Verification


def compare_quantised(pair: Pair, seed: int) -> Verification:
    sampler = Sampler(pair.reference, seed)
    inputs = pair.stacked([sampler.ordinary(), sampler.ordinary()])
    expected, found = pair.reference(inputs), []
    for name, actual in pair.outputs(inputs, expected).items():
        share = np.inf
        if actual.shape == expected[name].shape:
            share = float(np.linalg.norm(actual - expected[name]) / np.linalg.norm(expected[name]))
        found.append(f"{quoted(name)} is {100 * share:.2g}% off")
    message = f"the model is quantised, so it cannot match a float reference: {listing(found)}"
    note = "that is the root mean square error on random input, as a share of the output's own"
    raise error("verify-failed", message, "verify the float model that it came from", notes=[note])
