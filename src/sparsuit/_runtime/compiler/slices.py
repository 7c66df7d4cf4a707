"""Read one of many `Sets` in a kernel. A function that does not count references cannot return a slice."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


@intrinsic
def members_of(_: Any, sets: Any, index: Any) -> Any:
    """`sets.members[sets.starts[index] : sets.starts[index + 1]]`, for `Sets` held by reference."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts, members = (
            context.make_array(kind)(context, builder, ref=cgutils.gep_inbounds(builder, values[0], 0, at))
            for at, kind in enumerate(sets.target)
        )
        start_at = builder.gep(starts.data, [values[1]])
        start, stop = builder.load(start_at), builder.load(cgutils.gep(builder, start_at, 1))
        part = context.make_array(signature.return_type)(context, builder)
        data, size = builder.gep(members.data, [start]), members.itemsize
        populate_array(part, data=data, shape=[builder.sub(stop, start)], strides=[size], itemsize=size, meminfo=None)
        return part._getvalue()

    return sets.target[1](sets, types.int64), generate
