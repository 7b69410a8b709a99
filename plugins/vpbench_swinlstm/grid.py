"""Where tokens lie. They are kept window by window, so that only shifted blocks have to move them."""

from dataclasses import dataclass
from itertools import product

import torch
from einops import rearrange
from torch import Tensor


@dataclass(frozen=True)
class Grid:
    rows: int
    cols: int
    largest_window: int

    @property
    def window(self) -> int:
        return min(self.largest_window, self.rows, self.cols)

    @property
    def shift(self) -> int:
        return self.window // 2 if min(self.rows, self.cols) > self.largest_window else 0

    def halved(self, times: int = 1) -> Grid:
        return Grid(self.rows >> times, self.cols >> times, self.largest_window)

    def by_window(self, image: Tensor) -> Tensor:
        """(rows, cols, ...) -> (tokens, ...)"""
        return rearrange(image, "(R r) (C c) ... -> (R C r c) ...", r=self.window, c=self.window)

    def raster_order(self) -> Tensor:
        """For each token, its place in reading order."""
        return self.by_window(torch.arange(self.rows * self.cols).view(self.rows, self.cols))

    def tokens(self) -> Tensor:
        """(rows, cols): the token at each place."""
        return self.raster_order().argsort().view(self.rows, self.cols)

    def shifted_order(self) -> Tensor:
        return self.by_window(self.tokens().roll((-self.shift, -self.shift), (0, 1)))

    def shift_mask(self) -> Tensor:
        """(windows, 1, n, n): -100 between tokens that only the cyclic shift brought together."""
        wrapped_row = torch.arange(self.rows) >= self.rows - self.shift
        wrapped_col = torch.arange(self.cols) >= self.cols - self.shift
        region = self.by_window(2 * wrapped_row[:, None] + wrapped_col).view(-1, 1, self.window**2)
        return -100.0 * (region[..., :, None] != region[..., None, :])

    def relative_positions(self) -> Tensor:
        """(n, n): the bias table's row for each query and key of a window."""
        w = self.window
        row, col = torch.arange(w * w) // w, torch.arange(w * w) % w
        return (row[:, None] - row + w - 1) * (2 * w - 1) + col[:, None] - col + w - 1

    def quad_order(self, quad: str) -> Tensor:
        """For each token of the halved grid its four tokens here, with `quad` "r c" or "c r" as their order."""
        return self.halved().by_window(rearrange(self.tokens(), f"(R r) (C c) -> R C ({quad})", r=2, c=2)).flatten()


def covering_grid(height: int, width: int, patch: int, window: int, levels: int) -> Grid:
    """The smallest grid of patches that covers a frame, and divides into windows at every level."""
    unit = 1 << (levels - 1)
    sides = [range(n, n + window + 1) for n in (-(-height // (patch * unit)), -(-width // (patch * unit)))]
    grids = [Grid(rows * unit, cols * unit, window) for rows, cols in product(*sides)]
    fitting = [
        grid
        for grid in grids
        if all(g.rows % g.window == g.cols % g.window == 0 for g in map(grid.halved, range(levels)))
    ]
    return min(fitting, key=lambda grid: grid.rows * grid.cols)
