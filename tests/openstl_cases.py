"""The sizes at which the standard baselines are compared with OpenSTL's, and the weights and clips for that."""

import re
from dataclasses import replace

import openstl_layouts
from devices import at_scale
from parity import filled, uniform
from vpbench.api import ModelSpec, Task
from vpbench.registry.installed import find

MOVING_MNIST = Task(1, 64, 64, 10, 10)
COLOUR = Task(3, 24, 40, 3, 4)
CELLS = {"layers": 3, "width": 12, "kernel": 3, "patch": 2}
FRAMEWORK = {"spatial_width": 8, "spatial_layers": 2, "temporal_width": 32, "temporal_layers": 3}
OTHER_SIZES = {
    "convlstm": CELLS,
    "predrnn": CELLS,
    "predrnn_pp": CELLS,
    "predrnn_v2": CELLS,
    "mim": CELLS,
    "e3d_lstm": CELLS | {"width": 14, "kernel": 5, "stride": 2},
    "mau": CELLS | {"patch": 4, "recall": 2, "skips": True, "residual": True},
    "phydnet": {"patch": 2},
    "simvp": FRAMEWORK,
    "simvp_v1": FRAMEWORK,
    "tau": FRAMEWORK,
}
GAINS = {"convlstm": 3.0, "predrnn": 2.0, "predrnn_v2": 2.0, "predrnn_pp": 1.3, "mim": 2.0, "e3d_lstm": 1.5}
SCALES = r"(_norm_c_t|conv_[st](_next)?\.1)\.weight|(ct|oc)_weight|layer_scale"


def paper(name, task, dataset=None, **options):
    return at_scale(name, "paper", task, dataset, **options)


def case(name, size):
    """An entry, its model, OpenSTL's state dict for it, and clips. Stochastic depth is off."""
    recurrent = find(ModelSpec, name).spec.recurrent
    task, options = COLOUR, OTHER_SIZES[name]
    if size == "published":  # the length of a recurrent model's clips is no part of its size
        task, options = replace(MOVING_MNIST, context=2, horizon=2) if recurrent else MOVING_MNIST, {}
    entry, model = paper(name, task, **options | ({"drop_path": (0, 0)} if name in ("simvp", "tau") else {}))
    state = filled(getattr(openstl_layouts, name)(task, entry.model_options), GAINS.get(name, 1.0), SCALES)
    state |= {key: state[key.removeprefix("encoder.")] for key in state if re.match(r"encoder\.(phy|conv)cell", key)}
    shape = task.context + task.horizon, task.channels, task.height, task.width
    return entry, model, state, uniform("clips", 1 if size == "published" else 2, *shape)
