"""Matrix products on a CPU.

torch takes them from MKL, which does not use AVX-512 on AMD's processors. There oneDNN, from which torch takes its
convolutions, is more than twice as fast.
"""

from itertools import product

import torch
from torch import Tensor

ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
"""Whether to prefer oneDNN on this processor."""

LOGITS = 1 << 20  # of attention at once, so that they stay in the cache


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, where `ONEDNN` is true. No gradient flows through it."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def onednn_attention(q: Tensor, k: Tensor, v: Tensor, scale: float | None = None) -> Tensor:
    """`F.scaled_dot_product_attention` on (B, heads, tokens, e) with no mask, likewise."""
    scale = q.shape[3] ** -0.5 if scale is None else scale
    result = q.new_empty(len(q), q.shape[2], q.shape[1], v.shape[3]).transpose(1, 2)
    rows = max(LOGITS // k.shape[2], 1)
    for head in product(range(len(q)), range(q.shape[1])):
        queries, keys, values = (scale * q[head]).contiguous(), k[head].contiguous(), v[head].T.contiguous()
        for some, found in zip(queries.split(rows), result[head].split(rows), strict=True):
            logits = onednn_linear(some, keys)
            found.copy_(onednn_linear(torch.softmax(logits, 1, out=logits), values))
    return result
