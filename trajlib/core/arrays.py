"""The types of the arrays that kernels work on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Records = NDArray[Any]
type Record = Any  # One row of them, whose fields kernels read as attributes.
