from vpbench.api import ModelSpec, Options, hookimpl


class DriftOptions(Options):
    width: int = 16
    """Hidden channels."""


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="drift",
            summary="Adds a learned change to the last frame",
            target="vpbench_drift.model:Drift",
            options=DriftOptions,
            recurrent=True,
            scales={"small": {"model.width": 32}, "paper": {"model.width": 64, "train.lr": 1e-3}},
        )
    ]
