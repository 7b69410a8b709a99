"""A tiny study file, and a way to run it or a variant."""

from pathlib import Path

import vpbench
from helpers import TOYS

STUDY = f"""
description = "Does help help?"
seeds = 2
metrics = ["mse_sum"]
primary = "mae"

[set]
data.size = 16
data.context = 2
"data.horizon" = 3
eval.clips = 6
train = {{ steps = 2, batch_size = 2, validations = 0 }}

[[protocols]]
dataset = "moving_shapes"

[[entries]]
name = "plain"
model = '{TOYS}:TinyRecurrent'

[[entries]]
name = "held"
model = '{TOYS}:TinyRecurrent'
sampler = "ss"
set = {{ sampler.end = 0.5 }}

[[contrasts]]
a = "held"
b = "plain"
"""


def study(text=STUDY, path="study.toml", **options):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return vpbench.run(path, jobs=1, **options)
