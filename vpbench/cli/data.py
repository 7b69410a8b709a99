"""data inspect, data prepare and data cache."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import vpbench
from vpbench import console
from vpbench.cli.app import DataRoot, Dataset, Json, Scale, Set, app, group, print_json, print_table
from vpbench.console import print_result
from vpbench.errors import first_few

data = group("Look at a dataset, and fill or clear the cache.")
app.add_typer(data, name="data")

SHOWN_GROUPS, SHOWN_VIDEOS = 20, 3

Name = Annotated[str | None, Argument(help="The same as --dataset.")]


@data.command()
def inspect(
    name: Name = None,
    dataset: Dataset = "moving_shapes",
    data_root: DataRoot = None,
    scale: Scale = "quick",
    set: Set = None,
    sheet: Annotated[
        Path | None, Option(help="Where to write the contact sheet (PNG); by default into the cache.")
    ] = None,
    json: Json = False,
) -> None:
    """Show a dataset's splits, which videos are one source, what was skipped and why, and a contact sheet."""
    found = vpbench.inspect(name or dataset, data_root=data_root, scale=scale or "quick", set=set, sheet=sheet)
    if json:
        print_json(found)
    else:
        _show(found)


@data.command()
def prepare(
    name: Name = None,
    dataset: Dataset = "moving_shapes",
    data_root: DataRoot = None,
    scale: Scale = "quick",
    set: Set = None,
    download: Annotated[bool, Option("--download", help="First fetch and verify the public files.")] = False,
) -> None:
    """Decode a dataset into the cache. It resumes if it was interrupted."""
    _show(vpbench.prepare(name or dataset, data_root=data_root, scale=scale or "quick", set=set, download=download))


@data.command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Delete everything but downloads.")] = False,
    json: Json = False,
) -> None:
    """Show the cache's location and size."""
    found = vpbench.cache(clear=clear)
    if json:
        print_json(found)
        return
    print_result(found["path"])
    print_table(
        [[name, part["files"], console.size(part["bytes"])] for name, part in found["parts"].items()],
        ["", "files", "size"],
    )


def _show(found: dict[str, Any]) -> None:
    p = found["protocol"]
    print_result(
        f"{p['dataset']}: {p['width']}×{p['height']}×{p['channels']}, "
        f"{p['context']} → {p['horizon']} frames, protocol {p['id'][:8]}\n"
    )
    counts = "videos", "sources", "frames", "clips"
    lines = [
        [split, *("generated" if part[key] is None else part[key] for key in counts)]
        for split, part in found["splits"].items()
    ]
    print_table(lines, ["split", *counts])
    if found["labels"]:
        print_result(
            "\nLabels: " + ", ".join(f"{name} ({count})" if count else name for name, count in found["labels"].items())
        )
    if found["groups"]:
        _show_groups(found["groups"])
    for line in [*p["notes"], *(f"Skipped: {item['reason']}" for item in found["skipped"])]:
        print_result(line)
    if "sheet" in found:
        print_result(f"Contact sheet: {found['sheet']}")


def _show_groups(groups: list[dict[str, Any]]) -> None:
    print_result(f"\nSources of several videos: {len(groups)}")
    for found in groups[:SHOWN_GROUPS]:
        videos = first_few(found["videos"], SHOWN_VIDEOS)
        print_result(f"  {', '.join(found['splits'])}: {videos} ({'; '.join(found['why'])})")
    if len(groups) > SHOWN_GROUPS:
        print_result(f"  ... and {len(groups) - SHOWN_GROUPS} more, which `data inspect --json` lists.")
