"""Names for the array types used in annotations, and the type behind a column's numbers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def number_dtype(dtype: Any) -> np.dtype[Any]:
    """The type in which a pandas column stores its numbers; `object` if it holds none."""
    stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return stored if isinstance(stored, np.dtype) and stored.kind in "biuf" else np.dtype(object)
