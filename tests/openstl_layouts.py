"""The keys and shapes of OpenSTL's state dicts, from a task and our options."""

import math
from itertools import pairwise

from authors_keys import layer


def _patched(task, o):
    """The folded frame's channels, each cell's inputs, and the grid."""
    folded = task.channels * o.patch**2
    return folded, [folded] + [o.width] * (o.layers - 1), (task.height // o.patch, task.width // o.patch)


def _cell(name, inputs, o, x, others, *, last=True, depth=()):
    """`others` has each convolution's outputs and inputs, in widths."""
    w, inner, filters = o.width, ".conv3d" if depth else "", (*depth, o.kernel, o.kernel)
    shapes = {f"{name}.{part}.0{inner}.weight": (a * w, b * w, *filters) for part, (a, b) in others.items()}
    if x:
        shapes[f"{name}.conv_x.0{inner}.weight"] = x * w, inputs, *filters
    if last:
        shapes[f"{name}.conv_last{inner}.weight"] = w, 2 * w, *[1] * len(filters)
    return shapes


def _stack(task, o, x, others, depth=()):
    folded, inputs, _ = _patched(task, o)
    shapes = {"conv_last.weight": (folded, o.width, *depth, 1, 1)}
    for n, width in enumerate(inputs):
        shapes |= _cell(f"cell_list.{n}", width, o, x, others, depth=depth)
    return shapes


SPATIOTEMPORAL = {"conv_h": (4, 1), "conv_m": (3, 1), "conv_o": (1, 2)}


def convlstm(task, o):
    return _stack(task, o, 4, {"conv_h": (4, 1), "conv_o": (1, 2)})


def predrnn(task, o):
    return _stack(task, o, 7, SPATIOTEMPORAL)


def predrnn_v2(task, o):
    return predrnn(task, o) | {"adapter.weight": (o.width, o.width, 1, 1)}


def predrnn_pp(task, o):
    shapes = _stack(task, o, 7, SPATIOTEMPORAL | {"conv_c": (3, 1), "conv_c2m": (4, 1), "conv_om": (1, 1)})
    return shapes | _cell("gradient_highway", 0, o, 0, {"x_concat": (2, 1), "z_concat": (2, 1)}, last=False)


def mim(task, o):
    folded, _, grid = _patched(task, o)
    shapes = {"conv_last.weight": (folded, o.width, 1, 1)} | _cell("stlstm_layer.0", folded, o, 7, SPATIOTEMPORAL)
    inner, outer = {"conv_x_concat": (4, 1), "conv_h_concat": (4, 1)}, {"conv_s_cc": (4, 1), "conv_x_cc": (4, 1)}
    for n in range(1, o.layers):
        for name, own in {f"stlstm_layer.{n}": outer | {"conv_t_cc": (3, 1)}, f"stlstm_layer_diff.{n - 1}": {}}.items():
            shapes |= _cell(name, 0, o, 0, inner | own)
            shapes |= {f"{name}.ct_weight": (2 * o.width, *grid), f"{name}.oc_weight": (o.width, *grid)}
    return shapes


def e3d_lstm(task, o):
    others = {"conv_h": (4, 1), "conv_gm": (4, 1), "conv_new_cell": (1, 1), "conv_new_gm": (1, 1)}
    norms = [f"cell_list.{n}._norm_c_t.{kind}" for n in range(o.layers) for kind in ("weight", "bias")]
    return _stack(task, o, 7, others, depth=(2,)) | dict.fromkeys(norms, (o.width, 2, *_patched(task, o)[2]))


def mau(task, o):
    w, c = o.width, task.channels
    shapes = layer("encoders.0.encoder_t_conv-1", w, c, 1, 1) | layer("srcnn.0", c, w, 1, 1)
    shapes |= layer("merge", w, 2 * w, 1, 1) | layer("conv_last_sr", c, 2 * c, 1, 1)
    for n in range(round(math.log2(o.patch))):
        shapes |= layer(f"encoders.{n + 1}.encoder_t{n}", w, w, 3, 3) | layer(f"decoders.{n}.c_decoder{n}", w, w, 3, 3)
    for n in range(o.layers):
        for part, outputs in {"t": 3 * w, "t_next": w, "s": 3 * w, "s_next": w}.items():
            name = f"cell_list.{n}.conv_{part}"
            shapes |= layer(f"{name}.0", outputs, w, o.kernel, o.kernel)
            shapes |= dict.fromkeys(layer(f"{name}.1", outputs), (outputs, *_patched(task, o)[2]))
    return shapes


def phydnet(task, o):
    """Their model has one size."""
    c = task.channels
    cell = "phycell.cell_list.0"
    shapes = (
        layer(f"{cell}.F.conv1", 49, 64, 7, 7) | layer(f"{cell}.F.bn1", 49) | layer(f"{cell}.F.conv2", 64, 49, 1, 1)
    )
    shapes |= layer(f"{cell}.convgate", 64, 128, 3, 3)
    for n, (inputs, width) in enumerate(pairwise([64, 128, 128, 64])):
        shapes |= layer(f"convcell.cell_list.{n}.conv", 4 * width, inputs + width, 3, 3)
    shapes |= {f"encoder.{key}": shape for key, shape in shapes.items()}
    stacks = {"encoder_E.c": [c, 32, 32, 64], "decoder_D.upc": [64, 32, 32]}
    stacks |= {name: [64] * 3 for name in ("encoder_Ep.c", "encoder_Er.c", "decoder_Dp.upc", "decoder_Dr.upc")}
    for stack, widths in stacks.items():
        for n, (a, b) in enumerate(pairwise(widths), 1):
            name = f"encoder.{stack}{n}.main"
            shapes |= layer(f"{name}.0", b, a, 3, 3) | layer(f"{name}.1", b)
            if "upc" in stack:
                shapes[f"{name}.0.weight"] = a, b, 3, 3
    shapes |= {"encoder.decoder_D.upc3.weight": (32, c, 3, 3), "encoder.decoder_D.upc3.bias": (c,)}
    return shapes | {f"k2m._{name}": (7, 7) for name in ("M0", "M1", "invM0", "invM1")}


def _framework(task, o):
    s, shapes = o.spatial_width, layer("dec.readout", task.channels, o.spatial_width, 1, 1)
    for n in range(o.spatial_layers):
        inward, outward = f"enc.enc.{n}.conv", f"dec.dec.{n}.conv"
        shapes |= layer(f"{inward}.conv", s, s if n else task.channels, 3, 3) | layer(f"{inward}.norm", s)
        shapes |= layer(f"{outward}.conv", s, s, 3, 3) if n % 2 else layer(f"{outward}.conv.0", 4 * s, s, 3, 3)
        shapes |= layer(f"{outward}.norm", s)
    return shapes


def simvp_v1(task, o):
    shapes, ends, w, last = _framework(task, o), task.context * o.spatial_width, o.temporal_width, o.temporal_layers - 1
    for n in range(o.temporal_layers):
        halves = {"enc": (w if n else ends, w), "dec": (2 * w if n else w, ends if n == last else w)}
        for half, (inputs, outputs) in halves.items():
            shapes |= layer(f"hid.{half}.{n}.conv1", w // 2, inputs, 1, 1)
            for branch, k in enumerate((3, 5, 7, 11)):
                name = f"hid.{half}.{n}.layers.{branch}"
                shapes |= layer(f"{name}.conv", outputs, w // 16, k, k) | layer(f"{name}.norm", outputs)
    return shapes


def simvp(task, o, gated=True):
    shapes, ends = _framework(task, o), task.context * o.spatial_width
    for n, (w, following) in enumerate(pairwise([ends, *[o.temporal_width] * (o.temporal_layers - 1), ends])):
        block, hidden = f"hid.enc.{n}.block", o.mlp_ratio * w
        unit = f"{block}.attn.spatial_gating_unit"
        for i in (1, 2):
            shapes |= layer(f"{block}.norm{i}", w) | layer(f"{block}.attn.proj_{i}", w, w, 1, 1)
            shapes |= {f"{block}.{name}": (w,) for name in (f"norm{i}.running_mean", f"norm{i}.running_var")}
            shapes |= {f"{block}.layer_scale_{i}": (w,), f"{block}.norm{i}.num_batches_tracked": ()}
        shapes |= layer(f"{unit}.conv0", w, 1, 5, 5) | layer(f"{unit}.conv_spatial", w, 1, 7, 7)
        shapes |= layer(f"{unit}.conv1", 2 * w if gated else w, w, 1, 1)
        shapes |= layer(f"{block}.mlp.fc1", hidden, w, 1, 1) | layer(f"{block}.mlp.fc2", w, hidden, 1, 1)
        shapes |= layer(f"{block}.mlp.dwconv.dwconv", hidden, 1, 3, 3)
        if not gated:
            squeezed = w // max(w // 16, 4)
            shapes |= {f"{unit}.fc.0.weight": (squeezed, w), f"{unit}.fc.2.weight": (w, squeezed)}
        if following != w:
            shapes |= layer(f"hid.enc.{n}.reduction", following, w, 1, 1)
    return shapes


def tau(task, o):
    return simvp(task, o, gated=False)
