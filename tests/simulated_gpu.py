"""A stand-in for a GPU, so that the device code runs in every test run.

Its tensors say that they are on "meta" and compute on the CPU. Like real ones they refuse to mix
with the host's or to become arrays unasked, and like Apple's they have no float64. It counts each
time that the host would wait for a real one.
"""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = "meta"
aten = torch.ops.aten
_READS = {aten._local_scalar_dense, aten.nonzero, aten._linalg_check_errors, aten.equal}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data):
        if data.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, data.shape, data.stride(), data.storage_offset(), dtype=data.dtype, device=DEVICE
        )
        tensor.on_host = data
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _Operators(Usage()).__torch_dispatch__(func, types, args, kwargs)


@dataclass
class Usage:
    operations: int = 0
    waits: int = 0


class _Operators(TorchDispatchMode):
    def __init__(self, usage):
        super().__init__()
        self.usage = usage

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, func.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
        ends_there = kwargs["device"].type == DEVICE if kwargs.get("device") else on_device
        if not (on_device or ends_there):
            return func(*args, **kwargs)
        on_host = any(not isinstance(tensor, OnDevice) and tensor.ndim for tensor in tensors)
        may_mix = kind in (aten.copy_, aten._to_copy) or (
            kind in _INDEXING and isinstance(args[0], OnDevice)
        )
        if on_device and on_host and not may_mix:
            raise RuntimeError(f"{func} mixes tensors of the device and of the host.")
        by_mask = kind in _INDEXING and any(tensor.dtype == torch.bool for tensor in tensors[1:])
        self.usage.operations += not func.is_view
        self.usage.waits += kind in _READS or by_mask or not ends_there or (on_host and may_mix)

        plain_args, plain_kwargs = tree_map_only(OnDevice, lambda t: t.on_host, (args, kwargs))
        if kwargs.get("device"):
            plain_kwargs["device"] = torch.device("cpu")
        if kind is aten._conj:  # a lazy flag, which nothing below here would heed
            return OnDevice(plain_args[0].conj_physical())
        found = func(*plain_args, **plain_kwargs)
        if kind is aten.copy_:
            return args[0]
        if not ends_there:
            return found
        found = tree_map_only(torch.Tensor, OnDevice, found)
        return return_and_correct_aliasing(func, args, kwargs, found)


class _Conversions(TorchFunctionMode):
    """What torch does past its operators: making tensors of numbers, and numbers of tensors."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, first = dict(kwargs or {}), args[0] if args else None
        if isinstance(first, OnDevice):
            if func is torch.Tensor.tolist or (func is torch.Tensor.numpy and kwargs.get("force")):
                return func(first.detach().cpu(), **kwargs)
            if func is torch.Tensor.new_tensor:
                return torch.tensor(args[1], dtype=kwargs.get("dtype", first.dtype)).to(DEVICE)
            if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
                args = (first, _as_tensors(args[1]), *args[2:])
        if func is torch.Tensor.__setitem__ and isinstance(args[2], int | float):
            args = (*args[:2], torch.tensor(args[2], dtype=first.dtype))
        if func in (torch.tensor, torch.as_tensor) and str(kwargs.get("device")) == DEVICE:
            return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        return func(*args, **kwargs)


def _as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    is_array = hasattr(index, "__len__") and not isinstance(index, torch.Tensor)
    return torch.as_tensor(index) if is_array else index


@contextmanager
def simulated_gpu():
    usage, idle = Usage(), lambda *_, **__: None
    no_autocast = patch.multiple(torch.autocast, __init__=idle, __enter__=idle, __exit__=idle)
    with no_autocast, _Conversions(), _Operators(usage):
        yield usage
