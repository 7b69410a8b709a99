"""Norpix sequence files of JPEG or PNG frames, as in Caltech Pedestrian."""

import struct
from collections.abc import Iterator
from typing import IO

from vpbench.data.frame_folders import Picture
from vpbench.errors import UserError

HEADER = struct.Struct("<I564xII448x")  # the magic number, the frames' format and their count
MAGIC = 0xFEED
COMPRESSED = {1, 2, 102, 201}  # PNG and JPEG, each in grey and in colour
LENGTH, TIMESTAMP, PADDING = 4, 8, 8  # bytes


class Sequence:
    """Each frame is its length, a picture and a timestamp. In some files zeros follow that."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, header = file, file.read(HEADER.size)
        magic, kind, self.count = HEADER.unpack(header) if len(header) == HEADER.size else (0, 0, 0)
        if magic != MAGIC:
            raise UserError("it is not a Norpix sequence file")
        if kind not in COMPRESSED:
            raise UserError(f"its frames are in Norpix's format {kind}, not JPEG or PNG; export them as pictures")

    def pictures(self) -> Iterator[Picture]:
        self.file.seek(HEADER.size)
        for number in range(1, self.count + 1):
            if (length := self.file.read(LENGTH)) == bytes(LENGTH):
                length = self.file.read(PADDING)[-LENGTH:]
            size = int.from_bytes(length, "little") - LENGTH
            if size <= 0 or len(content := self.file.read(size)) < size:
                raise UserError(f"it is damaged or cut short at frame {number} of {self.count}")
            self.file.read(TIMESTAMP)
            yield Picture(content, f"frame {number}")
