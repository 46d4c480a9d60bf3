"""The type of an array whose shape and dtype its docstring gives."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
