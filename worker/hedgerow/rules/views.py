"""Views into an array that own nothing. They cost no reference counting, and the caller keeps the array alive."""

from typing import Any

import numba
from numba.extending import intrinsic, register_jitable


@intrinsic  # type: ignore[untyped-decorator]
def _address(context: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])

    return numba.types.CPointer(array.dtype)(array, numba.intp), emit


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def view(array: Any, start: int, shape: int | tuple[int, int]) -> Any:
    """The elements of a contiguous vector from `start`, in this shape. Nothing checks that they exist."""
    return numba.carray(_address(array, start), shape)
