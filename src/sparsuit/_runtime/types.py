"""Names for the array types that signatures use."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
#: A NumPy array or a SciPy sparse array.
type Matrix = Any
#: One element of a structured array. Kernels change its fields in place.
type Record = Any
