"""The conversion casts that a partial lowering leaves between a dialect's own types and LLVM's."""

from itertools import accumulate, pairwise

from asynclint.frontends.mlir.registry import OpSite, value_of
from asynclint.ir.values import TENSOR_WORDS, Value, View, leaves
from asynclint.semantics.descriptors import base_fields, log_size
from asynclint.semantics.tensor import EITHER, GLOBAL_ADDRESS, GROUP_WORDS, encode, read_field

_DESCRIPTOR_FIELDS = 3  # two pointers and an offset; sizes and strides follow unless the rank is 0


def _tensor_cast(site: OpSite) -> Value | list[Value] | None:
    """A cast between a base or a descriptor and the vectors that it lowers to."""
    before, after = site.first_type, site.form.result
    words = [leaf for n in range(len(site.operands)) for leaf in leaves(site.value(n))]
    kinds = (before.kind, after.kind, len(words), len(site.form.outputs))
    if kinds == ("vector", "other", 4, 1) and after.name != "!amdgpu.tdm_descriptor":
        return read_field(words, GLOBAL_ADDRESS), words[1], log_size(after.element), EITHER
    if kinds == ("vector", "other", sum(GROUP_WORDS), 1):
        return (*words, EITHER)
    if kinds == ("other", "vector", 4, 1):
        return tuple(encode(base_fields(before, words[0], words[1]))[:4])
    if kinds == ("other", "vector", sum(GROUP_WORDS) + 1, len(GROUP_WORDS)):
        return [tuple(words[start:end]) for start, end in pairwise(accumulate(GROUP_WORDS, initial=0))]
    return None


@value_of("builtin.unrealized_conversion_cast unrealized_conversion_cast", only_moves=True)
def _conversion_cast(site: OpSite) -> Value | list[Value]:
    form, type_ = site.form, site.type
    values = [site.value(n) for n in range(len(site.operands))]
    if {site.first_type.name, type_.name} & TENSOR_WORDS.keys() and (
        converted := _tensor_cast(site)
    ) is not None:
        return converted
    if len(form.outputs) > 1 or not values:
        return [site.fresh(each) for each in form.outputs] if len(form.outputs) > 1 else site.fresh(type_)
    value = values[0] if len(values) == 1 else tuple(values)
    if isinstance(value, View):
        lowered = {"struct": site.context.descriptor_of(value), "pointer": value.address([])}
        return lowered.get(type_.kind, value)
    if type_.kind != "memref":
        return value
    rank, parts = len(type_.shape), list(leaves(value))
    if len(parts) == _DESCRIPTOR_FIELDS + 2 * rank:
        return View(type_, parts[1], parts[2], tuple(parts[3 : 3 + rank]), tuple(parts[3 + rank :]))
    unknown = site.fresh(type_, like=parts[0] if len(parts) == 1 else None)
    if len(parts) == 1 and isinstance(unknown, View):  # a bare pointer
        return View(type_, parts[0], unknown.offset, unknown.sizes, unknown.strides)
    return unknown
