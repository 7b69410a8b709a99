"""Weather, radar and traffic: metrics in the data's units, the baselines of those fields, and their datasets."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field, field_validator

from vpbench.api import DataOptions, DatasetSpec, MetricSpec, ModelSpec, Options, Task, hookimpl

WEATHERBENCH_2 = (
    "Rasp et al. WeatherBench 2: A Benchmark for the Next Generation of Data-Driven Global Weather Models. JAMES 2024"
)


class EventOptions(Options):
    threshold: tuple[float, ...] = ()
    """An event is a value at or above it, in the data's units. Several give a column each."""

    @field_validator("threshold", mode="before")
    @classmethod
    def _one_or_more(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else (given,)


class FractionsOptions(EventOptions):
    window: int = Field(9, ge=1)
    """The side of the neighbourhood, in pixels."""


class ClimateOptions(Options):
    cycle: Literal["auto", "none", "day", "week", "year"] = "auto"
    """The climatology's period. `auto` takes the one that fits the training split best, among those that it covers at
    least twice."""


class AdvectOptions(Options):
    window: float = Field(0.12, gt=0, le=1)
    """The standard deviation of the Gaussian window within which motion is assumed constant, as a fraction of the
    frame's longer side."""


class WeatherBenchOptions(DataOptions):
    variables: Literal["t2m", "tcc", "r", "uv10", "mv"] = "t2m"
    """Temperature at 2 m, cloud cover, humidity at 1000 hPa, wind at 10 m; or r, t, u and v at 150, 500 and 850 hPa."""
    first_year: int = Field(2010, ge=1979, le=2015)
    """Of the training split, which ends with 2015."""


class SEVIROptions(DataOptions):
    events: int | None = Field(None, ge=1)
    """Use a fixed subset of at most this many events of each split."""


def _needs_threshold(name: str) -> Callable[[Task, EventOptions], str | None]:
    def check(task: Task, options: EventOptions) -> str | None:
        if not options.threshold:
            return f"it needs a threshold in the data's units, as in --set metric.{name}.threshold=4"
        if task.field is None and max(options.threshold) > 1:
            return "their values lie in [0, 1]. For a threshold in other units, state their range, such as 0 to 255"
        if isinstance(options, FractionsOptions) and options.window > min(task.height, task.width):
            return f"frames of {task.width}x{task.height} are smaller than metric.fss.window={options.window}"
        return None

    return check


def _needs_latitudes(task: Task, options: Options) -> str | None:
    return None if task.field and task.field.latitudes else "their rows have no latitudes; use rmse"


def _needs_time(task: Task, options: Options) -> str | None:
    if any(condition.name == "time" and condition.width == 6 for condition in task.conditions):
        return None
    return "it needs their dates: add --conditioning frames+time, under which it runs by itself"


def _needs_motion(task: Task, options: Options) -> str | None:
    return None if task.context > 1 else "it needs two frames of context to see motion"


def _metric(name: str, summary: str, target: str, **more: Any) -> MetricSpec:
    target = f"vpbench_fields.{target}"
    return MetricSpec(name=name, summary=summary, target=target, masks=True, needs_range=False, **more)


def _event_metric(
    name: str, summary: str, target: str, options: type[Options] = EventOptions, **more: Any
) -> MetricSpec:
    more |= {"check": _needs_threshold(name), "example": {"threshold": 0.5}}
    return _metric(name, summary, target, better="higher", options=options, **more)


@hookimpl
def vpbench_metrics() -> list[MetricSpec]:
    return [
        _metric("rmse", "Root of the mean squared error over all clips and pixels, in the data's units", "errors:RMSE"),
        _metric(
            "rmse_area",
            "rmse with each row weighted by the cosine of its latitude",
            "errors:AreaRMSE",
            citation=WEATHERBENCH_2,
            check=_needs_latitudes,
        ),
        _metric(
            "acc",
            "Uncentred correlation of the anomalies from the training climatology, by area where rows have latitudes",
            "errors:ACC",
            details="The sums are pooled over all clips. Where the frames have no dates, the climatology is each "
            "pixel's training mean.",
            citation=WEATHERBENCH_2,
            better="higher",
            options=ClimateOptions,
            needs_training=True,
        ),
        _event_metric(
            "csi", "Critical success index: hits / (hits + misses + false alarms), over all clips", "events:CSI"
        ),
        _event_metric("hss", "Heidke's skill score, from the same counts as csi", "events:HSS"),
        _event_metric(
            "fss",
            "Fractions skill score in a window, from sums over all clips",
            "events:FSS",
            FractionsOptions,
            details="Only windows wholly inside the frame. A missing value is no event, on either side.",
            citation="Roberts and Lean. Scale-Selective Verification of Rainfall Accumulations from High-Resolution "
            "Forecasts of Convective Events. Monthly Weather Review 2008",
        ),
        _metric(
            "crps",
            "The fair continuous ranked probability score of a model's samples; the MAE of a deterministic one",
            "ensembles:CRPS",
            citation="Ferro. Fair Scores for Ensemble Forecasts. QJRMS 2014",
        ),
        _metric(
            "spread_skill",
            "The samples' deviation over their mean's RMSE, times √((K + 1) / K); 1 if they are calibrated",
            "ensembles:SpreadSkill",
            citation=WEATHERBENCH_2,
            better=None,
            min_samples=2,
        ),
    ]


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="climatology",
            summary="The training mean for that time of the day, week or year",
            target="vpbench_fields.climate:Climatology",
            options=ClimateOptions,
            trained=False,
            labels=True,
            conditions=("*",),
            check=_needs_time,
        ),
        ModelSpec(
            name="advect",
            summary="Estimates motion from the context and carries the last frame along it, as nowcasters do",
            details="Dense Lucas-Kanade flow from coarse to fine, then backward semi-Lagrangian steps.",
            target="vpbench_fields.advect:Advect",
            options=AdvectOptions,
            trained=False,
            labels=True,
            conditions=("*",),
            check=_needs_motion,
        ),
    ]


@hookimpl
def vpbench_datasets() -> list[DatasetSpec]:
    hours = {"data.context": 12, "data.horizon": 12}
    radar = {"data.context": 13, "data.horizon": 12, "data.layout": "NHWT", "eval.overlap": True}
    return [
        DatasetSpec(
            name="weatherbench",
            summary="ERA5 at 5.625°, 32 x 64, hourly, 12 -> 12, with OpenSTL's tasks and years",
            details="Takes WeatherBench's folders, such as 2m_temperature/2m_temperature_2010_5.625deg.nc. Validation "
            "is 2016, and the test 2017 and 2018.",
            citation="Rasp et al. WeatherBench: A Benchmark Data Set for Data-Driven Weather Forecasting. JAMES 2020",
            terms="See the dataset's page.",
            homepage="https://github.com/pangeo-data/WeatherBench",
            target="vpbench_fields.weatherbench:listing",
            options=WeatherBenchOptions,
            scales={"quick": hours, "small": hours, "paper": hours | {"eval.clips": "all", "eval.overlap": True}},
        ),
        DatasetSpec(
            name="sevir",
            summary="Radar storms (VIL), 384 x 384, 13 -> 12, with Earthformer's split and windows",
            details="Takes CATALOG.csv and data/vil. Values and thresholds are the stored ones, from 0 to 255.",
            citation="Veillette, Samsi and Mattioli. SEVIR: A Storm Event Imagery Dataset. NeurIPS 2020",
            terms="See the dataset's page.",
            homepage="https://registry.opendata.aws/sevir/",
            target="vpbench_fields.sevir:listing",
            options=SEVIROptions,
            scales={
                "quick": radar | {"data.size": 32, "data.events": 500},
                "small": radar | {"data.size": 64},
                "paper": radar | {"eval.clips": "all"},
            },
        ),
    ]
