"""The key names and shapes in the checkpoints of SwinLSTM's and ARFree's authors, and of the metrics' networks."""


def layer(name, *shape, bias=True):
    """The shape of its weight, outputs first. With one number it is a norm."""
    return {f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {})


def swin_cell(name, width, depth, heads, window):
    shapes = {}
    for block in (f"{name}.Swin.layers.{i}" for i in range(depth)):
        shapes |= layer(f"{block}.norm1", width) | layer(f"{block}.norm2", width)
        shapes |= layer(f"{block}.attn.qkv", 3 * width, width) | layer(f"{block}.attn.proj", width, width)
        shapes |= layer(f"{block}.mlp.fc1", 4 * width, width) | layer(f"{block}.mlp.fc2", width, 4 * width)
        shapes |= layer(f"{block}.red", width, 2 * width)
        shapes[f"{block}.attn.relative_position_bias_table"] = (2 * window - 1) ** 2, heads
    return shapes


def swin_embedding(name, channels, width):
    return layer(f"{name}.patch_embed.proj", width, channels, 2, 2) | layer(f"{name}.patch_embed.norm", width)


def swin_head(name, channels, width):
    return {f"{name}.weight": (width, channels, 3, 3), f"{name}.bias": (channels,)}


def swinlstm_b(channels, options):
    shapes = swin_embedding("ST", channels, options.width) | swin_head(
        "ST.PatchInflated.ConvT", channels, options.width
    )
    return shapes | swin_cell("ST.layers.0", options.width, options.depth, options.heads, options.window)


def swinlstm_d(channels, options):
    width, depths, heads = options.width, options.depths, options.heads
    shapes = swin_embedding("Downsample", channels, width) | swin_embedding("Upsample", channels, width)
    shapes |= swin_head("Upsample.Unembed.Conv", channels, width)
    for i, (down, up) in enumerate([(width, 4 * width), (2 * width, 2 * width)]):
        shapes |= swin_cell(f"Downsample.layers.{i}", down, depths[i], heads[i], options.window)
        shapes |= layer(f"Downsample.downsample.{i}.reduction", 2 * down, 4 * down, bias=False)
        shapes |= layer(f"Downsample.downsample.{i}.norm", 4 * down)
        shapes |= swin_cell(f"Upsample.layers.{i}", up, depths[2 + i], heads[2 + i], options.window)
        shapes |= layer(f"Upsample.upsample.{i}.expand", 2 * up, up, bias=False)
        shapes |= layer(f"Upsample.upsample.{i}.norm", up // 2)
    return shapes


def arfree(channels, classes, options):
    w = options.motion_width
    shapes = layer("motion_encoder.conv_gru_cell.GateConv", 8 * w, 8 * w, 3, 3)
    shapes |= layer("motion_encoder.conv_gru_cell.NewStateConv", 4 * w, 8 * w, 3, 3)
    for i, inputs, outputs, side in [(0, channels, w, 5), (3, w, 2 * w, 5), (6, 2 * w, 4 * w, 7)]:
        shapes |= layer(f"motion_encoder.motion_encoder.model.{i}", outputs, inputs, side, side)
    shapes |= {f"denoiser.motion_predictor.{key}": shape for key, shape in motion_predictor(classes, options).items()}
    return shapes | {f"denoiser.{key}": shape for key, shape in hourglass(channels, classes, options).items()}


def motion_predictor(classes, options):
    width = options.widths[0]
    shapes = layer("proj", width, 4 * options.motion_width, 1, 1) | layer("final_conv", width, width, 1, 1)
    shapes |= layer("frame_mlp.1", width, width) | layer("frame_mlp.3", width, width)
    shapes["class_emb.weight"] = classes, width
    for i in range(options.motion_depth):
        own, cross = f"blocks.{i}.0", f"blocks.{i}.1"
        for step in (own, cross):
            shapes |= layer(f"{step}.norm_q.norm", width) | layer(f"{step}.norm_mlp.norm", width)
            shapes |= layer(f"{step}.mlp.fc1", 4 * width, width) | layer(f"{step}.mlp.fc2", width, 4 * width)
            shapes |= {f"{step}.attn.to_{part}.weight": (width, width) for part in "qkv"}
        shapes |= layer(f"{own}.attn.to_out", width, width, bias=False) | layer(f"{cross}.attn.to_out.0", width, width)
        shapes |= layer(f"{cross}.norm_k.norm", width)
    return shapes


def hourglass(channels, classes, options):
    (outer, inner), (depth, mapping, hidden), patch = options.widths, options.mapping, channels * options.patch**2
    matrices = {"patch_in.proj": (outer, patch), "patch_out.proj": (patch, outer), "class_emb": (classes, mapping)}
    matrices |= {
        "time_emb": (mapping // 2, 1),
        "aug_emb": (mapping // 2, 9),
        "motion_proj": (outer, 2 * outer, 1, 3, 3),
    }
    matrices |= dict.fromkeys(["time_in_proj", "aug_in_proj"], (mapping, mapping))
    vectors = {"mapping.in_norm.scale": mapping, "mapping.out_norm.scale": mapping, "out_norm.scale": outer}
    for kind in ("", "motion_"):
        matrices |= {f"{kind}merges.0.proj": (inner, 4 * outer), f"{kind}splits.0.proj": (4 * outer, inner)}
        vectors[f"{kind}splits.0.fac"] = 1
    for block in (f"mapping.blocks.{i}" for i in range(depth)):
        matrices |= {f"{block}.up_proj": (2 * hidden, mapping), f"{block}.down_proj": (mapping, hidden)}
        vectors[f"{block}.norm.scale"] = mapping
    for name, level in {"down_levels.0": 0, "mid_level": 1, "up_levels.0": 0}.items():
        width, hidden = options.widths[level], options.feed_forward[level]
        for i in range(options.depths[level]):
            for step in (f"{name}.{i}.spa_self_attn", f"{name}.{i}.cross_frame_attn"):
                matrices |= {f"{step}.qkv_proj": (3 * width, width), f"{step}.out_proj": (width, width)}
                matrices[f"{step}.norm.linear"] = width, mapping
                vectors[f"{step}.scale"] = width // options.head_width
            for step in (f"{name}.{i}.spa_ff", f"{name}.{i}.cross_ff"):
                matrices |= {f"{step}.up_proj": (2 * hidden, width), f"{step}.down_proj": (width, hidden)}
                matrices[f"{step}.norm.linear"] = width, mapping
    return {f"{name}.weight": shape for name, shape in matrices.items()} | {k: (n,) for k, n in vectors.items()}


INCEPTION = {  # the widths of b0, b1a, b1b, b2a, b2b and b3b
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}


def i3d():
    units, width = {"Conv3d_1a_7x7": (64, 3, 7), "Conv3d_2b_1x1": (64, 64, 1), "Conv3d_2c_3x3": (192, 64, 3)}, 192
    for name, (b0, b1a, b1b, b2a, b2b, b3b) in INCEPTION.items():
        branches = {"b0": (b0, width, 1), "b1a": (b1a, width, 1), "b1b": (b1b, b1a, 3)}
        branches |= {"b2a": (b2a, width, 1), "b2b": (b2b, b2a, 3), "b3b": (b3b, width, 1)}
        units |= {f"Mixed_{name}.{branch}": unit for branch, unit in branches.items()}
        width = b0 + b1b + b2b + b3b
    shapes = layer("logits.conv3d", 400, width, 1, 1, 1)
    for name, (outputs, inputs, side) in units.items():
        shapes[f"{name}.conv3d.weight"] = outputs, inputs, side, side, side
        shapes |= {f"{name}.bn.{key}": (outputs,) for key in ("weight", "bias", "running_mean", "running_var")}
    return shapes


def alexnet():
    filters = {0: (64, 3, 11, 11), 3: (192, 64, 5, 5), 6: (384, 192, 3, 3), 8: (256, 384, 3, 3), 10: (256, 256, 3, 3)}
    return {key: shape for i, sizes in filters.items() for key, shape in layer(f"features.{i}", *sizes).items()}


def vgg16():
    shapes, index, inputs = {}, 0, 3
    for width, depth in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(depth):
            shapes |= layer(f"features.{index}", width, inputs, 3, 3)
            index, inputs = index + 2, width
        index += 1  # the pooling
    return shapes
