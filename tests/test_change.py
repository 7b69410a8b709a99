"""Predicting the change from the last frame: the shared layer, and the models with it."""

import pytest
import torch

from devices import TRAINED, at_scale
from vpbench.api import Channel, FieldInfo, FrameChange, Task, Update
from vpbench.runtime.batches import Batch
from vpbench.train.objective import Objective, Stage

FLOW_X, FLOW_Y, MOMENTUM, BLURRING = range(4)


def changed(channel, value):
    """Two frames, and what the second becomes when the network gives `value` in that channel alone."""
    frame, previous = torch.rand(2, 1, 3, 9, 14, generator=torch.Generator().manual_seed(0))
    output = torch.zeros(1, FrameChange(3).outputs, 9, 14)
    output[:, channel] = value
    return frame, previous, FrameChange(3).apply(frame, previous, output)


def test_the_flow_is_in_pixels():
    frame, _, moved = changed(FLOW_X, 2)
    torch.testing.assert_close(moved[..., :-2], frame[..., 2:])
    frame, _, moved = changed(FLOW_Y, -1)
    torch.testing.assert_close(moved[..., 1:, :], frame[..., :-1, :])


def test_the_weights_carry_the_last_change_on_and_blur():
    frame, previous, carried = changed(MOMENTUM, 20)
    torch.testing.assert_close(carried, 2 * frame - previous)
    frame, _, blurred = changed(BLURRING, 20)
    torch.testing.assert_close(blurred[..., 2:-2, 2:-2], torch.nn.functional.avg_pool2d(frame, 5, 1))


def test_many_frames_at_once_are_those_made_one_by_one():
    torch.manual_seed(0)
    (frame, previous), outputs, change = torch.rand(2, 2, 1, 9, 14), torch.randn(2, 3, 5, 9, 14), FrameChange(1)
    singly = torch.stack([change.apply(frame, previous, output) for output in outputs.unbind(1)], 1)
    torch.testing.assert_close(change.apply(frame, previous, outputs), singly)


def test_frames_that_are_fed_back_stay_bounded():
    frame, previous, _ = changed(0, 0)
    sharpen = torch.zeros(1, 7, 9, 14).index_fill(1, torch.tensor(BLURRING), -20)
    for _ in range(200):
        frame, previous = FrameChange(3).apply(frame, previous, sharpen), frame
    assert frame.abs().max() <= 2


def test_a_field_that_is_fed_back_grows_by_a_bounded_step():
    frame, previous, _ = changed(0, 0)
    sharpen = torch.zeros(1, 7, 9, 14).index_fill(1, torch.tensor(BLURRING), -20)
    for _ in range(50):
        frame, previous = FrameChange(3, bounded=False).apply(frame, previous, sharpen), frame
    assert frame.abs().max() <= 1 + 50


def build(name, task, **options):
    return at_scale(name, "quick", task, change=True, **options)


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.parametrize("mixed", [False, True])
def test_an_untrained_model_copies_the_last_frame(name, mixed):
    _, model = build(name, Task(3, 13, 22, 2, 3))
    context = torch.rand(2, 2, 3, 13, 22)
    with torch.no_grad(), torch.autocast("cpu", enabled=mixed):
        predicted = model.eval().predict(context, 3, None, None)
    torch.testing.assert_close(predicted, context[:, -1:].expand_as(predicted), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", [name for name in TRAINED if name != "mcvd"])  # whose sampler clips its estimates
def test_an_untrained_model_copies_a_field_that_has_left_the_training_range(name):
    _, model = build(name, Task(1, 13, 22, 2, 3, field=FieldInfo((Channel("t2m", "K", 270, 290),))))
    context = 4 * torch.rand(2, 2, 1, 13, 22) - 1
    with torch.no_grad():
        predicted = model.eval().predict(context, 3, None, None)
    torch.testing.assert_close(predicted, context[:, -1:].expand_as(predicted), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", TRAINED)
def test_a_few_steps_on_sliding_scenes_beat_copying_on_a_new_one(name):
    def sliding():
        scenes = torch.nn.functional.interpolate(torch.rand(4, 1, 4, 5), (16, 20), mode="bilinear")
        return torch.stack([scenes[..., t : t + 16] for t in range(4)], 1)

    entry, model = build(name, Task(1, 16, 16, 2, 2))
    objective, optimiser = Objective(model, entry, Update()), torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(15):
        optimiser.zero_grad()
        objective(Batch(sliding()), Stage(0.0), torch.ones(4, 2) / 2)[0].backward()
        optimiser.step()
    context, future = sliding().chunk(2, 1)
    error = (model.eval().predict(context, 2, None, None) - future).square().mean()
    assert error < 0.7 * (context[:, -1:] - future).square().mean()


def test_arfrees_twin_adds_each_change_to_the_frame_that_it_was_fed():
    _, model = build("arfree", Task(1, 16, 16, 2, 4), autoregressive=True)
    brighten = torch.zeros(1, 2, 5, 16, 16).index_fill(2, torch.tensor(4), 0.25)
    model.denoiser.given = lambda *_: lambda noisy, sigma: brighten
    levels = model.predict(torch.full((1, 2, 1, 16, 16), 0.3), 4, None, None).mean((0, 2, 3, 4))
    assert levels.tolist() == pytest.approx([0.4, 0.4, 0.5, 0.5], abs=1e-4)
