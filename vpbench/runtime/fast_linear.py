"""Running any model's wide linear layers and long attention on oneDNN while it predicts, where that is faster."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from vpbench.api.products import ONEDNN, onednn_attention, onednn_linear

WIDE = 128 * 128  # weights; a narrower layer gains less than the call costs
LONG = 512 * 512  # pairs of a query and a key, likewise


def _plain(*tensors: Tensor) -> bool:
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        return False
    return all(
        type(t) in (Tensor, nn.Parameter) and t.is_cpu and t.layout == torch.strided and not t.is_nested
        for t in tensors
    )


def _suits(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    tensors = [x, weight] if bias is None else [x, weight, bias]
    if not _plain(*tensors) or torch.is_autocast_enabled("cpu") or any(t.dtype != torch.float32 for t in tensors):
        return False
    dense = weight.ndim == 2 and weight.is_contiguous()
    return dense and x.ndim > 1 and weight.numel() >= WIDE and (bias is None or bias.stride() == (1,))


def _suits_attention(*tensors: Any, scale: float | None = None, **others: Any) -> bool:
    """Only queries, keys and values of one shape of batch, with no mask and no dropout."""
    if others or len(tensors) < 3 or any(extra is not None for extra in tensors[3:]) or not _plain(*tensors[:3]):
        return False
    q, k, v = tensors[:3]
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
    native = dtype == torch.float32 or (dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported())
    alike = all(t.dtype == dtype and t.ndim == 4 and t.shape[:2] == q.shape[:2] for t in (q, k, v))
    return native and alike and q.shape[2] * k.shape[2] >= LONG


class _OnOneDNN(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention and _suits_attention(*args, **kwargs):
            return onednn_attention(*args[:3], **kwargs)
        if func is F.linear and not kwargs and _suits(*args):
            return onednn_linear(*args)
        return func(*args, **kwargs)


def fast_linear(model: nn.Module, device: torch.device) -> AbstractContextManager[object]:
    wide = any(
        isinstance(layer, nn.Linear) and layer.in_features * layer.out_features >= WIDE for layer in model.modules()
    )
    return _OnOneDNN() if ONEDNN and device.type == "cpu" and wide else nullcontext()
