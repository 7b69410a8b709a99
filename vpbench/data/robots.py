"""The readers that the extra `robots` brings: Parquet tables and TFRecords."""

import io
import math
import struct
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from vpbench.data.fingerprints import content_digests
from vpbench.data.frame_folders import Picture
from vpbench.data.remembering import remembered
from vpbench.errors import UserError, nearest
from vpbench.hashing import digest

PICTURE_ROWS = 32  # at a time


def extra(module: str, files_of: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UserError(f'{files_of} need the extra robots: from a clone of vpbench, pip install ".[robots]"') from None


class Table:
    """A Parquet file."""

    def __init__(self, path: Path) -> None:
        self.path, self.arrow = path, extra("pyarrow", "Parquet files")
        try:
            self.file = extra("pyarrow.parquet", "Parquet files").ParquetFile(
                path, buffer_size=1 << 20, pre_buffer=False
            )
        except (OSError, self.arrow.ArrowException) as error:
            raise UserError(
                f"{path.name} is missing, or is not a whole Parquet file ({type(error).__name__})"
            ) from None
        self.columns: list[str] = self.file.schema_arrow.names
        self.rows: int = self.file.metadata.num_rows

    def _batches(self, columns: list[str], rows: int) -> Iterator[Any]:
        for name in columns:
            if name not in self.columns:
                raise UserError(f"{self.path.name} has no column '{name}'. {nearest(name, self.columns)}")
        try:
            yield from self.file.iter_batches(rows, columns=columns, use_threads=False)
        except (OSError, self.arrow.ArrowException) as error:
            raise UserError(f"{self.path.name} is damaged ({type(error).__name__})") from None

    def records(self, columns: list[str]) -> list[dict[str, Any]]:
        return [record for batch in self._batches(columns, 4096) for record in batch.to_pylist()]

    def numbers(self, column: str) -> np.ndarray:
        """(rows, width). A missing value comes as NaN."""
        blocks = []
        for batch in self._batches([column], 1 << 16):
            values = batch.column(0)
            while hasattr(values, "values") and hasattr(values, "flatten"):  # lists, nested to any depth
                if values.null_count or len(values.value_lengths().unique()) > 1:
                    raise UserError(f"the rows of '{column}' in {self.path.name} are missing or differ in length")
                values = values.flatten()
            blocks.append(values.to_numpy(zero_copy_only=False).reshape(len(batch), -1))
        if len({block.shape[1] for block in blocks}) != 1:
            raise UserError(f"the rows of '{column}' in {self.path.name} are missing or differ in length")
        return np.concatenate(blocks)

    def pictures(self, column: str) -> Iterator[Picture]:
        """As the `datasets` library stores them: a struct with the encoded bytes."""
        cells = (cell for batch in self._batches([column], PICTURE_ROWS) for cell in batch.column(0).to_pylist())
        for row, cell in enumerate(cells, 1):
            content = cell.get("bytes") if isinstance(cell, dict) else cell
            if not isinstance(content, bytes):
                raise UserError(f"row {row} of '{column}' holds no picture")
            yield Picture(content, f"row {row} of '{column}'")


class Records:
    """A TFRecord file of one episode a record, with features named as in BAIR: `0/action`, `1/action` and so on."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.checksum = file, extra("crc32c", "TFRecord files").crc32c
        self.spans: list[tuple[int, int]] = []
        size, position = file.seek(0, io.SEEK_END), 0
        while position < size:  # each is its length, a checksum of that, its content, and a checksum of that
            length = struct.unpack("<Q", self._checked(position, 8))[0]
            self.spans.append((position + 12, length))
            position += length + 16
        if position != size or not self.spans:
            raise UserError("it is empty or cut short")

    def _checked(self, position: int, length: int) -> bytes:
        self.file.seek(position)
        content, stated = self.file.read(length), self.file.read(4)
        crc = self.checksum(content)
        masked = (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF
        if stated != struct.pack("<I", masked):
            raise UserError(f"it is damaged, cut short or no TFRecord file (at byte {position})")
        return content

    def _features(self, record: int, key: str) -> list[Any]:
        """`key` is a feature's name, less the frame's number in front."""
        example = extra("tfrecord.example_pb2", "TFRecord files").Example()
        try:
            example.ParseFromString(self._checked(*self.spans[record]))
        except extra("google.protobuf.message", "TFRecord files").DecodeError:
            raise UserError(f"record {record + 1} is not a TensorFlow example") from None
        features = example.features.feature
        found: list[Any] = []
        while (name := f"{len(found)}/{key}") in features:
            found.append(features[name])
        if not found:
            others = [name.removeprefix("0/") for name in features if name.startswith("0/")]
            raise UserError(f"record {record + 1} has no feature '0/{key}'. {nearest(key, others)}")
        return found

    def frames(self, record: int, key: str) -> list[np.ndarray]:
        """Each is the bytes of a square RGB picture."""
        frames = []
        for feature in self._features(record, key):
            content = b"".join(feature.bytes_list.value)
            side = math.isqrt(len(content) // 3)
            if not side or 3 * side**2 != len(content):
                raise UserError(f"'{key}' in record {record + 1} is not the raw pixels of a square RGB picture")
            frames.append(np.frombuffer(content, np.uint8).reshape(side, side, 3))
        return frames

    def numbers(self, key: str) -> np.ndarray:
        """(records, frames, width)"""
        rows = [[list(one.float_list.value) for one in self._features(i, key)] for i in range(len(self.spans))]
        for i, episode in enumerate(rows, 1):
            if [len(row) for row in episode] != [len(rows[0][0])] * len(rows[0]):
                raise UserError(f"'{key}' in record {i} differs in length or width from the first")
        return np.array(rows, np.float32)


def record_numbers(path: Path, key: str) -> np.ndarray:
    """Kept in the cache, as reading them means reading every picture of the file too."""

    def read() -> np.ndarray:
        with path.open("rb") as file:
            return Records(file).numbers(key)

    return remembered("conditions", digest([content_digests([path]), key]), read)
