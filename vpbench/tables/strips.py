"""Strips of frames: for each clip the context and the truth, and each row's prediction below."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpbench.tables import pictures
from vpbench.tables.markup import printable
from vpbench.tables.pictures import Samples

MOST_CONTEXT, MOST_FUTURE = 4, 12
# In inches. The page is as wide as both columns of a paper.
WIDTH, HEADER, SPACE, LETTER, LARGEST_TILE = 6.9, 0.16, 0.08, 0.058, 1.1


@dataclass(frozen=True)
class Strip:
    times: list[str]
    """A label for each column. The last frame of the context is t."""
    lines: list[pictures.Line]
    legend: pictures.Legend

    def png(self, *, small: bool = False) -> bytes:
        """A `small` one has at most 256 colours, and about a quarter of the bytes."""
        image = pictures.sheet(self.lines, self.legend, self.times)
        return pictures.encode(image.quantize() if small else image, "PNG")

    def pdf(self) -> bytes:
        """Its labels are text, and its frames keep their pixels."""
        from matplotlib.figure import Figure

        from vpbench.tables.figures import NO_DATE, styled

        labels = [printable(label)[: pictures.LONGEST_LABEL] for label, _ in self.lines]
        left = LETTER * max(map(len, labels)) + SPACE
        step = min((WIDTH - left) / len(self.times), LARGEST_TILE)
        rows, columns = next(frame.shape[:2] for frame in self.lines[0][1] if frame is not None)
        width, height = 0.96 * step, 0.96 * step * rows / columns
        pitch = max(height + 0.04 * step, HEADER)
        tops = np.cumsum([HEADER] + [pitch if frames else SPACE for _, frames in self.lines]).tolist()
        right, legend_height = left + step * len(self.times), self.legend.height / 130 if self.legend else 0
        with styled():
            figure = Figure((right, tops[-1] + legend_height))
            axes = figure.add_axes(
                (0, 0, 1, 1), xlim=(0, right), ylim=(tops[-1] + legend_height, 0), autoscale_on=False
            )
            axes.set_axis_off()

            def place(picture: np.ndarray, x: float, y: float, across: float, down: float) -> None:
                axes.imshow(picture, extent=(x, x + across, y + down, y), aspect="auto", interpolation="none")

            for i, time in enumerate(self.times):
                axes.text(left + i * step + width / 2, HEADER / 2, time, size=7, ha="center", va="center")
            for label, (_, frames), top in zip(labels, self.lines, tops, strict=False):
                axes.text(left - SPACE / 2, top + height / 2, label, size=7, ha="right", va="center")
                for i, frame in enumerate(frames):
                    if frame is not None:
                        place(frame, left + i * step, top, width, height)
            if self.legend:
                across = legend_height * self.legend.width / self.legend.height
                place(np.asarray(self.legend), right - across, tops[-1], across, legend_height)
            figure.savefig(buffer := io.BytesIO(), format="pdf", metadata=NO_DATE["pdf"])
        return buffer.getvalue()


def strip(rows: Sequence[Samples], clips: Sequence[int], *, errors: bool = False) -> Strip:
    """`clips` are places among the kept ones."""
    horizon, known = rows[0].truth.shape[1], min(rows[0].context.shape[1], MOST_CONTEXT)
    shown = np.unique(np.linspace(0, horizon - 1, min(horizon, MOST_FUTURE)).round().astype(int))
    lines: list[pictures.Line] = []
    for i in clips:
        lines.append((f"truth, clip {rows[0].clips[i]}", [*rows[0].context[i, -known:], *rows[0].truth[i, shown]]))
        for row in rows:
            lines.append((row.name, [*[None] * known, *row.pred[i, shown]]))
            lines += [("error", [*[None] * known, *row.error(i)[shown]])] if errors else []
        lines.append(("", []))
    times = [f"t{ahead:+d}" if ahead else "t" for ahead in [*range(1 - known, 1), *(shown + 1)]]
    return Strip(times, lines[:-1], rows[0].legend(errors=errors))
