"""Operations in the papers' trainings, counted without doing them: python benchmarks/paper_cost.py

The figures for a clip and for a run are means over a study's rows.
"""

from pathlib import Path
from statistics import fmean

from vpbench.api import Task
from vpbench.evaluation.cost import count_gflop
from vpbench.plan.grid import expand
from vpbench.plan.study import read_study

TFLOPS = 100  # assumed to be sustained by one GPU in mixed precision
FRAMES = {"kth": (3, 64, 64), "natops": (3, 128, 128), "a2d2": (3, 224, 320), "moving_mnist": (1, 64, 64)}

if __name__ == "__main__":
    print(
        "| study | TFLOP to train on a clip | clips | GPU-hours a run | runs | GPU-hours |\n|---|---|---|---|---|---|"
    )
    for path in sorted((Path(__file__).parents[1] / "leaderboards" / "paper").glob("*.toml")):
        (block,) = expand(read_study(path), {}, str(path), print)
        data, trained = block.data.options, [entry for entry in block.entries if entry.model.spec.trained]
        task = Task(*FRAMES[block.data.plugin.name], data.context, data.horizon)
        tflop = fmean(count_gflop(entry, task)[0] for entry in trained) / 1000
        (clips,) = {entry.steps * entry.train.batch_size for entry in trained}
        runs = block.seeds * len(trained)
        hours = tflop * clips / TFLOPS / 3600
        print(f"| `{path.name}` | {tflop:.1f} | {clips:,} | {hours:.0f} | {runs} | {hours * runs:.0f} |")
