"""A device that computes on the CPU but, like a GPU, refuses to mix its tensors with the host's.

Importing this registers the device for the rest of the process, so do it in a process of its own.
"""

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map_only

backend_registration._setup_privateuseone_for_python_backend("pretend")
PRETEND, CPU = torch.device("pretend", 0), torch.device("cpu")

_ATEN = torch.ops.aten


class OnDevice(torch.Tensor):
    """A tensor that says it is on the device. Its values are `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=PRETEND
        )
        tensor.host = host
        return tensor

    def __repr__(self):
        return f"OnDevice({self.host})"

    def tolist(self):
        return self.host.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if operator is _ATEN._has_compatible_shallow_copy_type.default:  # `Module.to` asks
            return all(isinstance(each, cls) for each in arguments)
        if operator.overloadpacket is _ATEN.to:  # in inference mode it arrives whole
            return operator.decompose(*arguments, **keywords)
        given = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor)]
        if operator is not _ATEN.copy_.default and any(not isinstance(each, cls) and each.ndim for each in given):
            raise RuntimeError(f"{operator} was given tensors of two devices")

        host_arguments, host_keywords = tree_map_only(cls, lambda each: each.host, (arguments, keywords))
        destination = host_keywords.pop("device", None)
        result = operator(*host_arguments, **host_keywords)
        if destination == CPU:
            return result
        if torch.Tag.inplace_view in operator.tags:
            with torch._C._DisableTorchDispatch():
                return arguments[0].as_strided_(result.shape, result.stride(), result.storage_offset())
        changed_in_place = {id(getattr(each, "host", each)): each for each in given}
        return tree_map_only(
            torch.Tensor, lambda each: changed_in_place[id(each)] if id(each) in changed_in_place else cls(each), result
        )


def _made_on_host(operator):
    def make(*arguments, **keywords):
        return OnDevice(operator(*arguments, **keywords | {"device": CPU}))

    return make


def _copy_from(source, destination, non_blocking=False):
    destination.host.copy_(source)
    return destination


_LIBRARY = torch.library.Library("aten", "IMPL")
for _factory in (_ATEN.empty.memory_format, _ATEN.empty_strided.default, _ATEN.arange.default, _ATEN.arange.start_step):
    _LIBRARY.impl(_factory, _made_on_host(_factory), "PrivateUse1")
_LIBRARY.impl("_copy_from", _copy_from, "PrivateUse1")
