"""A second device that holds real values, so that a whole method can take its CUDA branches with no GPU.

Its tensors, like CUDA's, refuse NumPy and do not mix with the CPU's. Every read back to the host is counted.
"""

import sys
from contextlib import contextmanager
from functools import cache

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from splat4d.fit import loss
from splat4d.render import cuda
from splat4d.render.conventions import Gradients
from splat4d.render.cpu.rasterizer import CpuRasterizer

DEVICE = torch.device("meta")
READS = {"cpu", "item", "tolist", "nonzero", "unique", "bincount", "__int__", "__float__", "__bool__", "__index__"}


def is_remote(tensor):
    return getattr(tensor.untyped_storage(), "remote", False)


def mark(tensor):
    tensor.untyped_storage().remote = True
    return tensor


class PretendGpu(TorchFunctionMode):
    reads = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        remote = any(map(is_remote, tensors))
        self.reads += remote and name in READS
        if function == torch.Tensor.device.__get__:
            return DEVICE if remote else function(*args)
        if name in ("to", "cpu"):
            places = [a for a in (*args[1:], kwargs.get("device")) if isinstance(a, str | torch.device | torch.Tensor)]
            there = name == "to" and (
                remote if not places else is_remote(p) if torch.is_tensor(p := places[0]) else str(p) == "meta"
            )
            kwargs.pop("device", None)
            moved = function(*(torch.device("cpu") if isinstance(a, str | torch.device) else a for a in args), **kwargs)
            moved = moved.clone() if is_remote(moved) != there else moved
            return mark(moved) if there else moved
        assert not (remote and name in ("numpy", "__array__")), "NumPy cannot read a GPU's memory"
        if name in ("__getitem__", "__setitem__"):
            assert is_remote(args[0]) or not remote, "a CPU tensor cannot be indexed from the GPU"
            tensors = [t for t in (args[0], *args[2:]) if torch.is_tensor(t)]
        if remote and name not in ("copy_", "__set__", "_has_compatible_shallow_copy_type"):
            assert all(is_remote(t) or not t.ndim for t in tensors), f"{name} mixes devices"
        if kwargs.get("device") is not None:
            remote, kwargs["device"] = str(kwargs["device"]) == "meta", "cpu"
        result = function(*args, **kwargs)
        return tree_map_only(torch.Tensor, mark, result) if remote and name != "copy_" else result


class Rasterizer(CpuRasterizer):
    """In gsplat's place, whose torch stand-in is too slow to train with."""

    def draw(self, layers, camera, negligible=0):
        assert all(map(is_remote, (*(layer.gaussians.table for layer in layers), camera.intrinsics)))
        with torch._C.DisableTorchFunction():
            return mark(super().draw(layers, camera, negligible).clone())

    def backward(self, *tensors):
        assert all(map(is_remote, tensors))
        with torch._C.DisableTorchFunction():
            return Gradients(*(mark(tensor.clone()) for tensor in vars(super().backward(*tensors)).values()))


@contextmanager
def pretend_gpu():
    with pytest.MonkeyPatch.context() as patch, PretendGpu() as gpu:
        patch.setattr(loss, "_window", cache(loss._window.__wrapped__))  # other tests use the real meta device
        patch.setattr(cuda, "GsplatRasterizer", Rasterizer)
        patch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *_, **__: None)
        yield gpu
