"""The source of a small plugin package, which the fixture `install` lays out."""

MANIFEST = """
from vpbench.api import ModelSpec, hookimpl

@hookimpl
def vpbench_models():
    return [ModelSpec(name="{name}", summary="", target="{name}.model:Shade", trained=False)]
"""
MODEL = """
import torch
from vpbench.api import Model

def shade():
    return 0.25

class Shade(Model):
    trained = False

    def predict(self, context, horizon, label, generators):
        return torch.full((len(context), horizon, *context.shape[2:]), shade())
"""
