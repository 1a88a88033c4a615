"""Frame numbers are the time axis, so pictures that are unevenly spaced skip some."""

import numpy as np
from jaxtyping import Float, Int

LONGEST_STEP = 4
"""In frames. A longer gap is a pause, and would leave the scene empty of all that moves."""


def frame_numbers(times: Float[np.ndarray, "T"]) -> tuple[Int[np.ndarray, "T"], float]:
    """Of two or more rising times. Also the mean number of frames in a unit of time, pauses aside."""
    gaps = np.diff(times)
    steps = np.round(gaps / np.quantile(gaps, 0.5, method="lower")).clip(min=1)
    filming = steps <= LONGEST_STEP
    return np.cumsum([0, *steps.clip(max=LONGEST_STEP)]).astype(int), float(steps[filming].sum() / gaps[filming].sum())
