"""Tensors on the simulated device, and the rules by which operations treat them."""

import copy

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from tests.simulated_cuda import arithmetic
from tests.simulated_cuda.generators import HostGenerator, is_on_device
from tests.simulated_cuda.state import CUDA, active

aten = torch.ops.aten

_COPIES = {aten._to_copy, aten.copy_}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# Their result is a Python value, or has a shape that depends on the data.
_READS = {
    aten._local_scalar_dense,
    aten._unique2,
    aten.allclose,
    aten.bincount,
    aten.equal,
    aten.masked_select,
    aten.nonzero,
    aten.unique_consecutive,
    aten.unique_dim,
}


class CudaTensor(Tensor):
    """A host tensor that says it is on `cuda:0`.

    C++ takes it for a `meta` tensor, since autograd would ask the driver for a CUDA one's stream.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_meta = CUDA, True, False

    def __new__(cls, values):
        active[-1].allocate(values)
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = Tensor._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device="meta")
        tensor._values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    @property
    def data(self):
        return Tensor.data.__get__(self)

    @data.setter
    def data(self, other):
        Tensor.data.__set__(self, other)
        self._values = other._values

    def to(self, *args, **kwargs):
        """Make no copy for a move to where it already is."""

        def seen_by_torch(value):
            named = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return "meta" if named else value

        named = {key: seen_by_torch(value) for key, value in kwargs.items()}
        return super().to(*map(seen_by_torch, args), **named)

    # From a list, torch would make a `meta` tensor in these two, and lose the values.
    def __getitem__(self, key):
        return super().__getitem__(torch.tensor(key) if isinstance(key, list) else key)

    def new_tensor(self, data, *, dtype=None, device=CUDA):
        return torch.tensor(data, dtype=dtype or self.dtype, device=device)

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy.")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    def untyped_storage(self):
        return self._values.untyped_storage()

    def __repr__(self):
        return f"{self._values!r} on {CUDA}"

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def __reduce_ex__(self, protocol):
        return self._values.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        clone = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        marks = {name: value for name, value in vars(self).items() if name != "_values"}
        vars(clone).update(copy.deepcopy(marks, memo))
        return clone


class CudaMode(TorchDispatchMode):
    """Also catches operations without a device tensor among their arguments, such as `zeros`."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})


def map_tensors(change, value):
    if type(value) in (list, tuple):
        return type(value)([map_tensors(change, each) for each in value])
    return change(value) if isinstance(value, Tensor) else value


class _Arguments:
    """An operation's arguments with the device's tensors unwrapped, and where each tensor was."""

    def __init__(self, args, kwargs):
        self.of_host, self.of_device = [], {}
        self.args = map_tensors(self._unwrap, args)
        self.kwargs = {name: map_tensors(self._unwrap, value) for name, value in kwargs.items()}

    def wrap(self, values):
        known = self.of_device.get(id(values))
        return CudaTensor(values) if known is None else known

    def _unwrap(self, tensor):
        if isinstance(tensor, CudaTensor):
            self.of_device[id(tensor._values)] = tensor
            return tensor._values
        assert not tensor.is_meta, "The simulation has lost a tensor's values."
        self.of_host.append(tensor)
        return tensor


def _dispatch(func, args, kwargs):
    if func is aten._efficientzerotensor.default:  # it has no storage for later operations to read
        func = aten.zeros.default
    op = func.overloadpacket
    if op in (aten._pin_memory, aten.is_pinned):
        return args[0].clone() if op is aten._pin_memory else False
    given, asked = _Arguments(args, kwargs), kwargs.get("device")
    on_device = bool(given.of_device) if asked is None else asked.type != "cpu"
    if op is aten.copy_:
        on_device = isinstance(args[0], CudaTensor)
    _check_generators(func, (*args, *kwargs.values()), on_device)
    if not (on_device or given.of_device):
        return func(*args, **kwargs)
    _check_devices(func, args, given)
    if _waits(op, args, kwargs, given, on_device):
        active[-1].wait()
    if asked is not None:
        given.kwargs["device"] = torch.device("cpu")
    if op in arithmetic.FACTORS:
        result = arithmetic.multiply(func, given.args, given.kwargs, active[-1].flops)
    else:
        result = func(*given.args, **given.kwargs)
    if not on_device:
        return result
    if func.is_view or torch.Tag.inplace_view in func.tags:
        return return_and_correct_aliasing(func, args, kwargs, map_tensors(CudaTensor, result))
    return map_tensors(given.wrap, result)


def _check_generators(func, arguments, on_device):
    for each in arguments:
        if isinstance(each, HostGenerator) and is_on_device(each) != on_device:
            wanted = "cuda" if on_device else "cpu"
            raise RuntimeError(f"Expected a '{wanted}' device type for generator, in {func}")


def _check_devices(func, args, given):
    """Host tensors may be copied, index a device tensor, or be scalars that are only read."""
    op, strays = func.overloadpacket, given.of_host
    if op in _COPIES or not given.of_device:
        return
    if op in _INDEXING and isinstance(args[0], CudaTensor):
        strays = [each for each in strays if not any(each is index for index in args[1])]
    written = args[0] if func._schema.is_mutable else None
    if any(each.dim() or each is written for each in strays):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found cuda:0 and cpu, in {func}"
        )


def _waits(op, args, kwargs, given, on_device):
    if op in _COPIES:
        queued = kwargs.get("non_blocking") or (op is aten.copy_ and any(args[2:]))
        return not queued and (bool(given.of_host) or not on_device)
    if op in _INDEXING:
        return any(i is not None and (i.is_cpu or i.dtype == torch.bool) for i in args[1])
    return op in _READS
