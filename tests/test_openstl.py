"""The standard baselines are OpenSTL's (commit c74deb5), take its checkpoints, and have its set-ups at `paper`."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import openstl_layouts
import vpbench
from helpers import mse, noise, run
from openstl_cases import CELLS, COLOUR, MOVING_MNIST, OTHER_SIZES, case, paper
from parity import TOLERANCE, assert_matches, uniform
from vpbench.api import Channel, Condition, FieldInfo, Sampler, Task, UserError
from vpbench.plan.grid import expand
from vpbench.plan.study import read_study
from vpbench.runtime.batches import Batch
from vpbench.train.models import count_parameters, import_weights
from vpbench.train.rollout import rollout_loss

# From OpenSTL's models: the summary of the predicted frames, and the training loss when no true future frame is fed.
PUBLISHED = {
    "convlstm": ([-1.59288, 1.73622, -0.32983, 0.0879753, 0.325603, -0.161513], 0.4302073),
    "predrnn": ([-3.04434, 2.36142, 0.32865, -0.164909, 0.488633, -0.777087], 0.7778831),
    "predrnn_pp": ([-0.400754, 0.463695, 0.207383, 0.0720062, 0.161654, -0.0683725], 0.3277797),
    "predrnn_v2": ([-3.04434, 2.36142, 0.32865, -0.164909, 0.488633, -0.777087], 0.7989513),
    "mim": ([-2.60581, 2.58768, -1.29093, -0.468722, -0.291662, 0.11768], 0.6496136),
    "e3d_lstm": ([-2.32556, 2.29966, 0.0992037, -0.754808, 0.306196, 0.863868], 1.125273),
    "mau": ([-0.789347, 0.471047, 0.0740935, -0.137539, 0.058076, -0.0536363], 0.487873),
    "phydnet": ([0.000110642, 0.999091, -0.218932, 0.0409155, 0.319902, 0.165217], 12.77846),
    "simvp": ([-2.02964, 1.54525, 0.948179, 0.11288, -0.560883, 0.0556657], 0.784568),
    "simvp_v1": ([-2.1869, 1.47203, 0.361305, 0.0171286, -0.0899623, 0.682687], 0.7682043),
    "tau": ([-1.22213, 1.13166, 0.546223, -0.571967, 0.367819, -0.497153], 0.7835551),
}
OTHER = {
    "convlstm": ([-2.93679, 2.94066, -0.21562, 1.71104, 1.11841, -0.372389], 0.6013156),
    "predrnn": ([-3.3826, 2.90389, -0.460722, 0.301501, 0.408672, -0.127964], 0.9855446),
    "predrnn_pp": ([-2.44857, 2.04279, 0.362677, 0.0254007, -0.334432, 0.159233], 0.4493331),
    "predrnn_v2": ([-3.3826, 2.90389, -0.460722, 0.301501, 0.408672, -0.127964], 1.003071),
    "mim": ([-3.20613, 2.88597, -0.996543, 1.16441, -0.833991, -0.611215], 0.854638),
    "e3d_lstm": ([-2.11312, 1.91284, -0.425375, 0.171979, 0.0280407, 0.324709], 1.140135),
    "mau": ([-6.40254, 4.00844, -0.271842, -1.6851, 0.259975, 0.883049], 0.7278674),
    "phydnet": ([4.18031e-05, 0.999954, -0.711944, -0.3915, -0.239846, 0.597664], 13.45418),
    "simvp": ([-1.48993, 2.83272, -0.153052, -0.799103, 0.867727, 0.687308], 0.3467994),
    "simvp_v1": ([-1.90122, 2.524, -0.385794, -0.872946, 0.262326, 0.528478], 0.3438587),
    "tau": ([-1.94104, 2.90052, 0.00607034, -0.860339, 0.860424, 0.529282], 0.3488499),
}


def predict(model, clips):
    return model.eval().predict(clips[:, : model.task.context], model.task.horizon, None, None)


@pytest.mark.parametrize("name", OTHER_SIZES)
@pytest.mark.parametrize("size", [pytest.param("published", marks=pytest.mark.slow), "other"])
@torch.no_grad()
def test_the_frames_and_the_loss_are_openstls(name, size):
    entry, model, state, clips = case(name, size)
    frames, expected_loss = (PUBLISHED if size == "published" else OTHER)[name]
    model.import_weights(state)
    assert_matches(predict(model, clips), frames)
    model.train()
    if entry.sampler:
        loss, _ = rollout_loss(model, Sampler(None), Batch(clips), 0.0, torch.full((len(clips), clips.shape[1]), 0.5))
    else:
        loss = model.loss(*clips.tensor_split([model.task.context], 1), None)
    assert float(sum(loss.values()) if isinstance(loss, dict) else loss) == pytest.approx(expected_loss, rel=1e-5)


@pytest.mark.parametrize("name", OTHER_SIZES)
def test_that_comparison_would_notice_a_change_in_any_layer(name):
    _, model, state, clips = case(name, "other")
    model.import_weights(state)
    frames = predict(model, clips)
    (frames * (2 * uniform("signs", *frames.shape).round() - 1)).sum().div(frames.numel() ** 0.5).backward()
    least = TOLERANCE * (frames.max() - frames.min())
    weights = {key: p for key, p in model.named_parameters() if not key.endswith(("bias", "adapter.weight"))}
    assert [key for key, p in weights.items() if (p * p.grad).norm() < least] == []


TASKS = {
    None: MOVING_MNIST,
    "kth128": Task(1, 128, 128, 10, 20),
    "kitti_caltech": Task(3, 128, 160, 10, 1),
    "taxibj": Task(2, 32, 32, 4, 4),
    "weatherbench": Task(1, 32, 64, 12, 12),
}
# Millions of parameters in OpenSTL's tables, for those tasks. For E3D-LSTM on Moving MNIST it prints 51.0, and its
# configuration builds 51.35.
COUNTS = {
    "convlstm": (15.0, 14.9, 15.0, 14.98, 14.98),
    "predrnn": (23.8, 23.6, 23.7, 23.66, 23.57),
    "predrnn_pp": (38.6, 38.3, 38.5, 38.40, 38.31),
    "predrnn_v2": (23.9, 23.6, 23.8, 23.67, 23.59),
    "mim": (38.0, 39.8, 49.2, 37.86, 37.75),
    "e3d_lstm": (51.35, 53.5, 54.9, 50.99, 51.09),
    "mau": (4.5, 20.1, 24.3, 4.41, 5.46),
    "phydnet": (3.1, 3.1, 3.1, 3.09, 3.09),
    "simvp": (46.8, 15.6, 15.6, 9.96, 12.76),
    "simvp_v1": (58.0, 12.2, 8.6, 13.79, 14.67),
    "tau": (44.7, 15.0, 44.7, 9.55, 12.22),
}


@pytest.mark.parametrize("name", COUNTS)
def test_paper_has_each_datasets_published_size_less_what_never_reaches_the_output(name):
    for (dataset, task), published in zip(TASKS.items(), COUNTS[name], strict=True):
        with torch.device("meta"):
            entry, model = paper(name, task, dataset)
        shapes = getattr(openstl_layouts, name)(task, entry.model_options)
        pattern = "$^" if name == "phydnet" else getattr(model, "unused_in_openstl", "$^")  # it only names some twice
        idle = sum(math.prod(shape) for key, shape in shapes.items() if re.search(pattern, key))
        if name == "e3d_lstm":  # the forget gate of a memory that is always zero
            idle += sum(math.prod(shape) // 7 for key, shape in shapes.items() if "conv_x" in key)
        assert (count_parameters(model) + idle) / 1e6 == pytest.approx(published, abs=0.09), dataset


def test_the_moving_mnist_study_trains_every_model_as_openstls_configurations_do():
    path = Path(__file__).parents[1] / "leaderboards/paper/openstl_moving_mnist.toml"
    (block,) = expand(read_study(path), {}, str(path), print)
    trained = [entry for entry in block.entries if entry.trains]
    assert {entry.row_name: entry.train.lr for entry in trained} == (
        dict.fromkeys(["predrnn_pp + ss", "e3d_lstm + ss"], 1e-4)
        | dict.fromkeys(["convlstm + ss", "predrnn + ss", "mim + ss", "predrnn_v2 + ss_rss"], 5e-4)
        | dict.fromkeys(["mau + ss", "phydnet + ss", "simvp_v1", "simvp", "tau"], 1e-3)
    )
    recipes = {(e.steps, e.train.batch_size, e.train.schedule, e.train.muon, e.train.average_decay) for e in trained}
    assert recipes == {(200 * 10_000 // 16, 16, "one_cycle", 0, 0)}


def epsilons(name, dataset, steps):
    with torch.device("meta"):
        entry, _ = paper(name, TASKS[dataset], dataset)
    sampler = entry.sampler.load()(entry.sampler_options)
    return [(sampler.context(step / entry.steps), sampler.future(step / entry.steps, None)) for step in steps]


@pytest.mark.parametrize("dataset", [None, "kth128", "taxibj", "weatherbench"])
def test_the_schedules_count_steps_as_openstls_do(dataset):
    found = epsilons("predrnn_v2", dataset, [24_000, 30_000]) + epsilons("mim", dataset, [0, 30_000])
    np.testing.assert_allclose(found, [(0.5, 0.5), (1 - 0.5 / math.e, 0.4), (1, 1), (1, 0.4)], atol=1e-4)


def test_a_training_that_is_short_or_long_meets_only_its_part_of_the_schedule():
    assert epsilons("predrnn_v2", "kitti_caltech", [12_000]) == [(0.5, 0.5)]
    assert epsilons("predrnn_v2", None, [50_000, 78_000]) == [(1, 0)] * 2


def test_each_input_of_a_gate_starts_with_the_weights_of_a_convolution_of_its_own():
    _, model = paper("convlstm", MOVING_MNIST)
    largest = [part.abs().max().item() for part in model.gates[0].weight.split([16, 128], 1)]
    assert largest == pytest.approx([(16 * 25) ** -0.5, (128 * 25) ** -0.5], rel=1e-3)


def test_stochastic_depth_drops_whole_clips_in_training_only():
    _, model = paper("simvp", COLOUR, **OTHER_SIZES["simvp"], drop_path=(0.5, 0.0))
    first, last = model.translator[0], model.translator[-2]
    x = torch.randn(1, 24, 4, 4).expand(400, -1, -1, -1)
    unchanged = (first(x) == x).flatten(1).all(1).float().mean()
    assert unchanged == pytest.approx(0.25, abs=0.1)
    assert (last.drop_path, (first.eval()(x) == x).flatten(1).all(1).any()) == (0, False)


@pytest.mark.parametrize("name", ["convlstm", "simvp"])
def test_a_standardised_model_sees_what_openstls_weather_loader_gives(name):
    _, plain, state, clips = case(name, "other")
    field = FieldInfo(tuple(Channel("", neutral=mean, deviation=mean / 3) for mean in (0.3, 0.5, 0.6)))
    _, model = paper(name, replace(COLOUR, field=field), **OTHER_SIZES[name], standardise=True)
    for one in (plain, model):
        one.import_weights(state)
    mean = torch.tensor([0.3, 0.5, 0.6])[:, None, None]
    expected = predict(plain, clips) * mean / 3 + mean
    torch.testing.assert_close(predict(model, clips * mean / 3 + mean), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["mau", "simvp_v1"])
def test_a_model_with_actions_starts_from_openstls_frames(name):
    _, _, state, clips = case(name, "other")
    _, model = paper(name, replace(COLOUR, conditions=(Condition("actions", "step", (0,), (1,)),)), **OTHER_SIZES[name])
    model.import_weights(state)
    assert_matches(model.eval().predict(clips[:, :3], 4, None, None, actions=torch.randn(2, 6, 1)), OTHER[name][0])


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_lightning_checkpoint_is_scored_and_nothing_in_it_is_run():
    _, model, state, _ = case("predrnn_v2", "other")
    model.import_weights(state)
    beside = {"test_mean": np.zeros((1, 1)), "moments": defaultdict(dict, a={}), "callback": Trap()}
    torch.save({"state_dict": {f"model.{key}": v for key, v in state.items()}, "hyper_parameters": beside}, "best.ckpt")
    Path("own").mkdir()
    np.save("own/train.npy", noise(4, 7, 24, 40, 3))
    np.save("own/test.npy", test := noise(2, 7, 24, 40, 3, seed=1))
    keys = {f"model.{key}": value for key, value in CELLS.items()} | {"train.init_from": "best.ckpt", "train.steps": 0}
    keys |= {"data.context": 3, "data.horizon": 4, "data.size": [24, 40]}
    board = run("predrnn_v2", keys, dataset="own", scale="paper")
    clips = torch.from_numpy(test).movedim(4, 2) / 255
    error = (predict(model, clips).clamp(0, 1) - clips[:, 3:]).square().mean().item()
    assert mse(board, "predrnn_v2 + ss_rss") == [pytest.approx(error, rel=1e-4)]
    assert not Path("sprung").exists()
    own = vpbench.load(next(Path("runs").glob("*/predrnn_v2*"))).state_dict()
    _, again = paper("predrnn_v2", COLOUR, **CELLS)
    again.import_weights(own)
    assert_matches(predict(again, uniform("clips", 2, 7, 3, 24, 40)), OTHER["predrnn_v2"][0])


@pytest.mark.parametrize(
    ("theirs", "ours", "task", "options", "said"),
    [
        ("predrnn", "convlstm", COLOUR, {}, r"names differ: the file also has cell_list.0.conv_m.0.weight and 2 more"),
        ("predrnn", "predrnn_v2", COLOUR, {}, r"names differ: the file lacks adapter.weight\."),
        ("convlstm", "convlstm", COLOUR, {"layers": 4}, "names differ: the file lacks cell_list.3"),
        ("simvp", "tau", COLOUR, {}, "names differ: the file lacks hid.enc.0.block.attn.spatial_gating_unit.fc"),
        ("mim", "mim", COLOUR, {"width": 8}, r"names fit, but \d+ of the sizes differ: readout.* \[12, 12, 1, 1\]"),
        ("convlstm", "convlstm", COLOUR, {"patch": 4}, "names fit, but 2 of the sizes differ"),
        ("tau", "tau", replace(COLOUR, context=2), {}, "sizes differ"),
    ],
)
def test_a_mismatch_says_whether_names_or_sizes_differ(theirs, ours, task, options, said):
    torch.save(case(theirs, "other")[2], "weights.pth")
    with pytest.raises(UserError, match=said):
        import_weights(paper(ours, task, **OTHER_SIZES[ours] | options)[1], Path("weights.pth"))
