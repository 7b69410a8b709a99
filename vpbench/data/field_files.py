"""One NetCDF, Zarr or GRIB file, through xarray: its variables, and what their dimensions mean."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from vpbench.api.folders import GRIB_SUFFIXES
from vpbench.data import times
from vpbench.data.grids import Axis
from vpbench.errors import UserError, summary

NAMES = {
    "time": {"time", "valid_time", "t", "times", "date", "datetime", "frame", "init_time", "forecast_reference_time"},
    "lead": {"step", "lead", "lead_time", "leadtime", "prediction_timedelta", "forecast_period"},
    "clip": {"clip", "case", "event"},
    "member": {"number", "member", "realization", "ensemble", "ensemble_member", "ens", "ens_number", "sample"},
    "y": {"y", "lat", "latitude", "rlat", "south_north", "row", "northing", "grid_latitude", "projection_y_coordinate"},
    "x": {"x", "lon", "longitude", "rlon", "west_east", "col", "easting", "grid_longitude", "projection_x_coordinate"},
}
"""Of dimensions, and their CF standard names."""
CF_AXES = {"T": "time", "Y": "y", "X": "x"}
CF_UNITS = {"degrees_north": "y", "degrees_east": "x"}
LIBRARIES = {"netcdf4": "netCDF4", "zarr": "zarr", "cfgrib": "cfgrib"}


def need_extra(*libraries: str) -> None:
    if not all(map(find_spec, ("xarray", *libraries))):
        raise UserError('NetCDF, Zarr and GRIB need the extra fields: from a clone of vpbench, pip install ".[fields]"')


@contextmanager
def _faults(path: Path) -> Iterator[None]:
    """Each library beneath xarray has errors of its own."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{path.name} is damaged or cannot be read ({summary(error)[:200]})") from None


@contextmanager
def open_variables(path: Path) -> Iterator[dict[str, Variable]]:
    """Those that could be frames. Their values are read only when they are asked for."""
    engine = "zarr" if path.is_dir() else "cfgrib" if path.suffix.lower() in GRIB_SUFFIXES else "netcdf4"
    need_extra(LIBRARIES[engine])
    import xarray

    with _faults(path), warnings.catch_warnings(action="ignore"):
        if engine == "cfgrib":
            import cfgrib

            # With no index file, which would be a pickle beside the user's data.
            options = {"indexpath": "", "errors": "raise"}
            datasets = cfgrib.open_datasets(str(path), backend_kwargs=options, cache=False, decode_timedelta=True)
        else:
            datasets = [xarray.open_dataset(path, engine=engine, cache=False)]
    try:
        found = {}
        for dataset in datasets:
            bounds = {one.attrs.get("bounds") for one in dataset.variables.values()}
            for name, array in dataset.data_vars.items():
                is_place = array.attrs.get("standard_name", name) in NAMES["x"] | NAMES["y"]
                if array.ndim >= 2 and array.dtype.kind in "fiub" and name not in bounds and not is_place:
                    found[str(name)] = Variable(path, dataset, array, _roles(array))
        yield found
    finally:
        for dataset in datasets:
            dataset.close()


def _role(array: Any, dimension: str) -> str | None:
    coordinate = array[dimension]
    attributes = coordinate.attrs
    for role, names in NAMES.items():
        if dimension.lower() in names or attributes.get("standard_name") in names:
            return role
    by_type = {"M": "time", "m": "lead"}.get(coordinate.dtype.kind)
    return by_type or CF_AXES.get(attributes.get("axis")) or CF_UNITS.get(attributes.get("units"))


def _roles(array: Any) -> dict[str, str]:
    """Each role's dimension. One that has none of the usual roles holds levels."""
    roles: dict[str, str] = {}
    unknown = []
    for dimension in array.dims:
        role = _role(array, dimension)
        if role and role not in roles:
            roles[role] = dimension
        else:
            unknown.append(dimension)
    for role in "xy":  # CF puts them last
        if role not in roles and unknown:
            roles[role] = unknown.pop()
    if "time" in roles and "clip" not in roles and "lead" in roles and array.sizes[roles["lead"]] > 1:
        roles["clip"] = roles.pop("time")  # forecasts, each from a start of its own
    if "time" not in roles and "lead" in roles:
        roles["time"] = roles.pop("lead")
    if levels := [dimension for dimension in unknown if array.sizes[dimension] > 1] or unknown:
        roles["level"] = levels[0]
    roles.pop("lead", None)
    return roles


@dataclass(frozen=True)
class Variable:
    path: Path
    dataset: Any
    array: Any
    roles: dict[str, str]

    def __str__(self) -> str:
        return f"{self.array.name} ({', '.join(f'{name}: {size}' for name, size in self.array.sizes.items())})"

    def size(self, role: str) -> int:
        return self.array.sizes[self.roles[role]] if role in self.roles else 1

    def check_axes(self) -> None:
        if not {"y", "x"} <= self.roles.keys():
            raise UserError(f"{self} has no rows and columns")
        for dimension, size in self.array.sizes.items():
            if size > 1 and dimension not in self.roles.values():
                raise UserError(f"{self} has an axis too many: '{dimension}'; select one of its values")

    def axis(self, role: str) -> Axis | None:
        name = self.roles[role]
        if name not in self.array.coords or self.array[name].dtype.kind not in "fiu":
            return None
        coordinate = self.array[name]
        attributes = {k: str(v) for k, v in coordinate.attrs.items() if k in ("units", "standard_name", "axis")}
        return Axis(name, coordinate.values.astype(float).tolist(), attributes)

    def levels(self) -> list[str]:
        """Empty unless it has an axis of levels."""
        values = self.array[self.roles["level"]].values if "level" in self.roles else []
        return [f"{value:g}" if isinstance(value, np.number) else str(value) for value in values]

    def times(self) -> tuple[np.ndarray | None, bool]:
        """A number for each frame, (clips, frames), and whether those are seconds since 1970."""
        along = [self.roles[role] for role in ("clip", "time") if role in self.roles]
        fitting = {str(name): one for name, one in self.dataset.variables.items() if set(one.dims) == set(along)}
        dates = {name: one for name, one in fitting.items() if one.dtype.kind == "M"}
        by_standard = [name for name, one in dates.items() if one.attrs.get("standard_name") == "time"]
        shape = self.size("clip"), self.size("time")
        for name in ("valid_time", *by_standard, *along, *dates):
            if name in dates:
                values = dates[name].transpose(*along).values
                if np.isnat(values).any():
                    raise UserError(f"one of the dates in '{name}' of {self.path.name} is missing")
                return times.seconds(values).reshape(shape), True
        if len(along) != 1 or along[0] not in fitting:
            return None, False
        values = fitting[along[0]].values
        if hasattr(values[0], "calendar"):  # a climate model's, whose days are not ours
            values = np.array([date.toordinal(fractional=True) for date in values])
        return (values.astype(float).reshape(shape) if values.dtype.kind in "fium" else None), False

    def read(self, clip: int, member: int, frames: list[int], levels: list[int]) -> np.ndarray:
        """(T, H, W, C), unpacked, with NaN for the file's own fill value."""
        run = frames == list(range(frames[0], frames[-1] + 1))
        wanted = {"clip": clip, "member": member, "time": slice(frames[0], frames[-1] + 1) if run else frames}
        wanted |= {"level": levels, "y": slice(None), "x": slice(None)}
        where = dict.fromkeys(self.array.dims, 0) | {name: wanted[role] for role, name in self.roles.items()}
        order = [self.roles[role] for role in ("time", "y", "x", "level") if role in self.roles]
        with _faults(self.path):
            values = self.array.variable.isel(where).load().transpose(*order).values
        return values.reshape(len(frames), self.size("y"), self.size("x"), -1)
