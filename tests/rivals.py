"""For the tests of PredFormer, MCVD and Diffusion Forcing: above all, the keys of their authors' state dicts."""

import math

import torch

import parity
from authors_keys import layer
from devices import at_scale


def at_paper(name, dataset, task):
    """The model of that dataset's published set-up, without weights."""
    with torch.device("meta"):
        return at_scale(name, "paper", task, dataset)[1]


def noise(name, *shape):
    """Of mean 0 and variance 1."""
    return math.sqrt(3) * (2 * parity.uniform(name, *shape) - 1)


PREDFORMER_STACKS = {
    "tsst": "ts_temporal_transformer ts_space_transformer st_space_transformer st_temporal_transformer",
    "stts": "ts_temporal_transformer ts_space_transformer st_space_transformer st_temporal_transformer",
    "tst": "temporal_transformer_first space_transformer temporal_transformer_second",
    "sts": "space_transformer_first temporal_transformer space_transformer_second",
    "ts": "ts_temporal_transformer ts_space_transformer",
    "st": "st_temporal_transformer st_space_transformer",
    "fac_ts": "space_transformer temporal_transformer",
    "fac_st": "space_transformer temporal_transformer",
    "full": "space_temporal_transformer",
}


def predformer_shapes(task, options):
    w, hidden, values = options.width, options.mlp_ratio * options.width, task.channels * options.patch**2
    shapes = layer("to_patch_embedding.1", w, values) | layer("mlp_head.0", w) | layer("mlp_head.1", values, w)
    for name in PREDFORMER_STACKS[options.order].split():
        for i in range(options.layers):
            stack, depth = (name, i) if options.order.startswith("f") else (f"blocks.{i}.{name}", 0)
            attention, mlp = f"{stack}.layers.{depth}.0", f"{stack}.layers.{depth}.1"
            shapes |= layer(f"{stack}.norm", w) | layer(f"{attention}.norm", w) | layer(f"{mlp}.norm", w)
            shapes |= {f"{attention}.fn.to_qkv.weight": (3 * w, w)} | layer(f"{attention}.fn.to_out.0", w, w)
            shapes |= layer(f"{mlp}.fn.fc1_g", hidden, w) | layer(f"{mlp}.fn.fc1_x", hidden, w)
            shapes |= layer(f"{mlp}.fn.fc2", w, hidden)
    return shapes


def mcvd_shapes(task, options):
    first, widths = options.width, [options.width * multiple for multiple in options.multiples]
    made = task.channels * options.block

    def residual(inputs, outputs, resamples=False):
        shapes = layer(".actnorm0.Dense_0", 2 * inputs, 4 * first) | layer(".Conv_0", outputs, inputs, 3, 3)
        shapes |= layer(".actnorm1.Dense_0", 2 * outputs, 4 * first) | layer(".Conv_1", outputs, outputs, 3, 3)
        return shapes | (layer(".Conv_2", outputs, inputs, 1, 1) if resamples or inputs != outputs else {})

    def attention(w):
        projections = {f".NIN_{i}.{name}": shape for i in range(4) for name, shape in (("W", (w, w)), ("b", (w,)))}
        return layer(".GroupNorm_0", w) | projections

    parts = [layer("", 4 * first, first), layer("", 4 * first, 4 * first)]
    parts.append(layer("", first, made + task.channels * task.context, 3, 3))
    skips = [first]
    for level, w in enumerate(widths):
        for _ in range(options.depth):
            parts += [residual(skips[-1], w)] + [attention(w)] * (level >= options.attention_from)
            skips.append(w)
        if level < len(widths) - 1:
            parts.append(residual(w, w, True))
            skips.append(w)
    parts += [residual(w, w), attention(w), residual(w, w)]
    for level in reversed(range(len(widths))):
        for _ in range(options.depth + 1):
            parts.append(residual(w + skips.pop(), widths[level]))
            w = widths[level]
        parts += [attention(w)] * (level >= options.attention_from) + [residual(w, w, True)] * (level > 0)
    parts += [layer(".Norm_0", w), layer("", made, w, 3, 3)]
    return {f"unet.all_modules.{i}{key}": shape for i, part in enumerate(parts) for key, shape in part.items()}


def forcing_shapes(task, options):
    w, hidden, p = options.width, options.mlp_ratio * options.width, options.patch
    shapes = layer("patch_embedder.proj", w, task.channels, p, p)
    embedders = {"noise_level_pos_embedding.embedding": 256}
    if task.conditions:
        embedders["external_cond_embedding"] = task.conditions[0].width
    for name, inputs in embedders.items():
        shapes |= layer(f"{name}.linear_1", w, inputs) | layer(f"{name}.linear_2", w, w)
    for i in range(options.depth):
        block = f"dit_base.blocks.{i}"
        shapes |= layer(f"{block}.norm1.modulation.1", 3 * w, w) | layer(f"{block}.norm2.modulation.1", 3 * w, w)
        shapes |= layer(f"{block}.attn.qkv", 3 * w, w) | layer(f"{block}.attn.proj", w, w)
        shapes |= layer(f"{block}.mlp.fc1", hidden, w) | layer(f"{block}.mlp.fc2", w, hidden)
    shapes |= layer("dit_base.final_layer.norm_final.modulation.1", 2 * w, w)
    shapes |= layer("dit_base.final_layer.linear", p * p * task.channels, w)
    return {f"diffusion_model.model.{key}": shape for key, shape in shapes.items()}
