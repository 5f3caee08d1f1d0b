"""A device that computes on the CPU, and refuses what a real card refuses.

Its tensors claim torch's `meta` device but carry values, so paths that depend on the data run too.
"""

import contextlib
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

CARD = torch.device("meta")
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
FROM_PYTHON = {torch.tensor, torch.as_tensor, torch.Tensor.new_tensor}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = (values.stride(), values.storage_offset()) if not values.is_sparse else ()
        made = cls._make_wrapper_subclass(
            cls, values.shape, *layout, dtype=values.dtype, device=CARD
        )
        made.held = values
        return made

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run(operation, args, kwargs or {})


def run(operation, args, kwargs):
    checked = (args[0], args[2:]) if operation.overloadpacket in INDEXING else (args, kwargs)
    is_on_card = any(isinstance(x, OnCard) for x in pytree.tree_leaves((args, kwargs)))
    if is_on_card and operation is not aten.copy_.default:
        for x in pytree.tree_leaves(checked):
            if isinstance(x, torch.Tensor) and not isinstance(x, OnCard) and x.ndim:
                raise RuntimeError(f"CUDA would refuse {operation}: a tensor was left on the CPU")
    if (device := kwargs.get("device")) is not None:
        is_on_card = torch.device(device) == CARD
        kwargs = kwargs | {"device": torch.device("cpu")}
    held_args, held_kwargs = pytree.tree_map_only(OnCard, lambda x: x.held, (args, kwargs))
    result = operation(*held_args, **held_kwargs)
    if device is None and args and result is held_args[0]:
        return args[0]
    return pytree.tree_map_only(torch.Tensor, OnCard, result) if is_on_card else result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return run(operation, args, kwargs or {})


class Constructors(TorchFunctionMode):
    """torch drops Python's values on their way to `meta`, so they go through the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.tolist:
            return args[0].cpu().tolist()
        if function in FROM_PYTHON:
            own = args[0].device if function is torch.Tensor.new_tensor else "cpu"
            return function(*args, **kwargs | {"device": "cpu"}).to(kwargs.get("device") or own)
        return function(*args, **kwargs)


@contextlib.contextmanager
def pretend_card():
    # torch cannot make a wrapper's views in inference mode.
    no_grad = mock.patch.object(torch, "inference_mode", lambda *_: torch.no_grad())
    with no_grad, Constructors(), Operations():
        yield str(CARD)
