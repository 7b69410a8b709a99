"""The models take other paths on a GPU. Here a CPU runs them, by tensors that deny being on it."""

import pytest
import torch

from devices import TRAINED, Training, shake


def loss_and_gradients(name, precision):
    training = Training(name, keys={"train.precision": precision, "train.clip_norm": 1e9}, rich=True)
    shake(training.model)
    gradients = {}
    for key, parameter in training.model.named_parameters():
        parameter.register_hook(lambda gradient, key=key: gradients.update({key: gradient.flatten().clone()}))
    loss = training.step(0.5)
    return loss.item(), torch.cat([gradients[key] for key in sorted(gradients)])


@pytest.mark.parametrize("name", TRAINED)
def test_the_gpus_path_gives_the_cpus_loss_and_gradients(name, monkeypatch):
    loss, gradients = loss_and_gradients(name, "float32")
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    found_loss, found = loss_and_gradients(name, "float32")
    assert found_loss == pytest.approx(loss, rel=1e-5)
    assert (found - gradients).norm() < 1e-3 * gradients.norm()
    assert loss_and_gradients(name, "bfloat16")[0] == pytest.approx(loss, rel=0.03)
