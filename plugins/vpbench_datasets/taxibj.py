"""TaxiBJ, as OpenSTL packs it."""

from pathlib import Path

from vpbench.api import DataOptions, Listing, UserError, Video
from vpbench_datasets.layout import find_file


def listing(root: Path, options: DataOptions) -> Listing:
    if (path := find_file(root, "dataset.npz")) is None:
        raise UserError(f"{root} holds no dataset.npz. Check --data-root.")
    return Listing(
        [
            Video(path, "train", group="earlier", keys=("X_train", "Y_train")),
            Video(path, "test", group="later", keys=("X_test", "Y_test")),
        ]
    )
