"""Pretend to have a GPU: tensors "on" it compute on the CPU, but refuse to mix with the CPU's.

The pretended device is torch's ``meta``, the only other one that every build knows.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = "meta"
_aten = torch.ops.aten
# These move data between devices, or take their indices from the CPU, as CUDA's do.
_MAY_MIX = {_aten.copy_, _aten.index, _aten.index_put_, _aten.index_put, _aten._index_put_impl_}


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        return torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)

    def __init__(self, values):
        self.values_on_cpu = values

    def __repr__(self):
        return f"OnGpu({self.values_on_cpu})"

    def tolist(self):
        return self.values_on_cpu.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _computed(function, args, kwargs or {})


def _computed(function, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    is_there = any(isinstance(each, OnGpu) for each in tensors)
    is_mixed = is_there and any(not isinstance(each, OnGpu) and each.ndim for each in tensors)
    if is_mixed and not (function.overloadpacket in _MAY_MIX and _is_allowed(function, args)):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {function}")
    if kwargs.get("device") is not None:
        is_there = torch.device(kwargs["device"]).type == DEVICE
    if not is_there and not any(isinstance(each, OnGpu) for each in tensors):
        return function(*args, **kwargs)
    plain, named = tree_map_only(OnGpu, lambda each: each.values_on_cpu, (args, kwargs))
    output = function(*plain, **(named | {"device": "cpu"} if "device" in named else named))
    if function.overloadpacket is _aten.copy_:
        return args[0]
    if not is_there:
        return output
    output = tree_map_only(torch.Tensor, OnGpu, output)
    return return_and_correct_aliasing(function, args, kwargs, output)


def _is_allowed(function, args):
    return function.overloadpacket is _aten.copy_ or isinstance(args[0], OnGpu)


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _computed(function, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """These would make a meta tensor, and lose their data, before any operator is called."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=args[0].dtype).to(args[0].device)
        if function in (torch.tensor, torch.as_tensor) and "device" in kwargs:
            return function(*args, **kwargs | {"device": "cpu"}).to(kwargs["device"] or "cpu")
        return function(*args, **kwargs)


@contextmanager
def pretended_gpu():
    autocast = torch.autocast
    with (
        patch("torch.autocast", lambda _, *how, **named: autocast("cpu", *how, **named)),
        _Constructors(),
        _Operators(),
    ):
        yield DEVICE
