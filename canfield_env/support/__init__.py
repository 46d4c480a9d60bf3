"""What all three packages need and is not about the game: checks, files and progress."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # whose shape and dtype a docstring gives
