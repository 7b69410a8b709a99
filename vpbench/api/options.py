"""The base of every plugin's options."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """What `--set` can change. Each field has a default, and the docstring below it is its help.

    Only values that differ from the defaults enter a run's identity. So a new option costs nobody their runs, and a
    changed default needs a new `revision`.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def at_prediction(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if AtPrediction in field.metadata]


class AtPrediction:
    """Marks a model option that training never reads: `steps: Annotated[int, AtPrediction] = 50`."""
