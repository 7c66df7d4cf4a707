"""Names for the array types that signatures use."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A NumPy array or a SciPy sparse array.
Matrix: TypeAlias = Any
#: One element of a structured array. Kernels change its fields in place.
Record: TypeAlias = Any
