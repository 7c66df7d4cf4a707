"""Pass a named tuple between compiled functions as one pointer.

numba otherwise spreads it into about ten arguments for each array that it holds, which makes
the pursuit slow to compile and slow to call. A named tuple inside one is reached by reference too.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _FieldType(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        field = dict(zip(reference.target.fields, reference.target.types, strict=True)).get(name)
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    at = reference.target.fields.index(name)
    address = cgutils.gep_inbounds(builder, pointer, 0, at)
    return address if isinstance(reference.target[at], types.BaseNamedTuple) else builder.load(address)


@intrinsic
def by_reference(_: Any, fields: Any) -> Any:
    """A reference with the tuple's fields. It is valid until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return Reference(fields)(fields), generate
