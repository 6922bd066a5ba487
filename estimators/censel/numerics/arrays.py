"""Names for the kinds of array in use."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def writable(values: Array | float) -> Array:
    """Contiguous, writable floats, copied only if need be. numba would compile a kernel again for any other kind."""
    array = np.asarray(values, dtype=np.float64)
    return array if array.flags.carray else array.copy()
