"""Views that own nothing. They cost no reference counting, and the caller keeps their memory alive."""

from typing import Any

import numba
from numba.extending import intrinsic, register_jitable

# From CPython's stable interface. numba could take a list of arrays, but at a higher cost than that of running a rule.
_item = numba.types.ExternalFunction("PyList_GetItem", numba.intp(numba.intp, numba.intp))
_size = numba.types.ExternalFunction("PyByteArray_Size", numba.intp(numba.intp))
_contents = numba.types.ExternalFunction("PyByteArray_AsString", numba.types.CPointer(numba.float64)(numba.intp))


@intrinsic  # type: ignore[untyped-decorator]
def _address(context: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])

    return numba.types.CPointer(array.dtype)(array, numba.intp), emit


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def view(array: Any, start: int, shape: int | tuple[int, int]) -> Any:
    """The elements of a contiguous vector from `start`, in this shape. Nothing checks that they exist."""
    return numba.carray(_address(array, start), shape)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def doubles_in(list_id: int, index: int) -> Any:
    """The contents of a bytearray in the Python list with this `id`. Nothing checks its type."""
    item = _item(list_id, index)
    return numba.carray(_contents(item), _size(item) // 8)
