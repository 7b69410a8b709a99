"""score, export, submit and predict: for footage and predictions from elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vpbench
from vpbench.cli.app import (
    DataRoot,
    Dataset,
    Device,
    Json,
    Key,
    Layout,
    Metric,
    Out,
    Range,
    Scale,
    Set,
    app,
    print_json,
    print_table,
)
from vpbench.console import print_result


@app.command()
def score(
    pred: Annotated[Path, Option(help="An array or field file, a video, a folder of frames, or a folder of those.")],
    truth: Annotated[Path, Option(help="The true frames, likewise. Two folders' files are paired by name.")],
    metric: Metric = None,
    range: Range = None,
    layout: Layout = None,
    key: Key = None,
    truth_range: Annotated[tuple[float, float] | None, Option(metavar="LO HI", help="The truth's range.")] = None,
    truth_layout: Annotated[str | None, Option(help="The truth's layout.")] = None,
    truth_key: Annotated[str | None, Option(help="The array to read from the truth's file.")] = None,
    fill: Annotated[str | None, Option(help="The value that marks missing data, besides NaN; or none.")] = None,
    train: Annotated[Path | None, Option(help="The training data, in the truth's format. acc needs it.")] = None,
    context: Annotated[int, Option(help="The truth begins with this many context frames.")] = 0,
    colour: Annotated[str, Option(help="Convert both to grey or rgb.")] = "keep",
    unpaired: Annotated[bool, Option("--unpaired", help="Compare two sets of any sizes, by fvd or kvd.")] = False,
    set: Set = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Score predictions that were made elsewhere."""
    result = vpbench.score(**{name: value for name, value in locals().items() if name != "json"})
    if json:
        print_json(result)
        return
    against = f" against {result['truth_clips']}" if unpaired else ""
    print_result(f"clips: {result['clips']}{against}, frames: {result['frames']}\n")
    lines = []
    for name, found in result["metrics"].items():
        mean = "undefined" if found["mean"] is None else f"{found['mean']:.6g}"
        lines.append([f"{name} [{found['unit']}]" if "unit" in found else name, mean, found.get("note", "")])
    print_table(lines, ["metric", "mean", ""])


@app.command()
def export(
    out: Annotated[Path, Option(help="The folder to write.")],
    dataset: Dataset = "moving_shapes",
    data_root: DataRoot = None,
    scale: Scale = "quick",
    split: Annotated[str, Option(help="test or val.")] = "test",
    conditioning: Annotated[str, Option(help="With frames+label or frames+actions it also writes those.")] = "frames",
    train_clips: Annotated[int, Option(help="Also write this many training clips.")] = 0,
    set: Set = None,
) -> None:
    """Write the test clips' context frames, for a model that runs outside vpbench."""
    print_result(vpbench.export(**locals()))


@app.command()
def submit(
    export: Annotated[Path, Argument(help="The folder that `export` wrote.")],
    name: Annotated[str, Option(help="The row's name.")],
    pred: Annotated[list[Path], Option(help="An array of predictions. Repeat it for each seed.")],
    metric: Metric = None,
    range: Range = None,
    layout: Layout = None,
    key: Key = None,
    stochastic: Annotated[bool, Option("--stochastic", help="The predictions are random samples.")] = False,
    data_root: Annotated[Path | None, Option(help="Where the data is now, if it has moved.")] = None,
    set: Set = None,
    out: Out = Path("runs"),
    device: Device = "auto",
) -> None:
    """Score predictions for an export, and add them to the leaderboard as a self-reported row."""
    print_result(vpbench.submit(**locals()), end="")


@app.command()
def predict(
    run: Annotated[Path, Argument(help="A finished run's folder.")],
    input: Annotated[Path, Argument(help="A video, a folder of frames or an array. Its last frames are the context.")],
    output: Annotated[Path, Option(help="A file that ends in .mp4, .gif, .npy or .nc.")],
    horizon: Annotated[int | None, Option(help="Frames to predict; by default as in training.")] = None,
    skip: Annotated[int, Option(help="Leave out the first N predicted frames.")] = 0,
    label: Annotated[str | None, Option(help="The class, for a run under frames+label.")] = None,
    actions: Annotated[Path | None, Option(help="An array or CSV with a row for each step, the future's too.")] = None,
    condition: Annotated[list[str] | None, Option(metavar="NAME=FILE", help="The same for another condition.")] = None,
    seed: Annotated[int, Option(help="The seed of a stochastic model's noise.")] = 0,
    model: Annotated[str | None, Option(help="path/to/file.py:Class, for a model that is not installed.")] = None,
    set: Set = None,
    device: Device = "auto",
) -> None:
    """Continue your own video with a trained run."""
    vpbench.predict(**locals())
    print_result(output)
