"""Colours in which a field can be read, and their legend. A frame's channels lie one below the other."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vpbench.api.fields import Channel, FieldInfo
from vpbench.tables.markup import printable

MOST_CHANNELS = 3
MISSING = 150, 150, 150  # in neither map
BAR, LINE, MARGIN = 8, 38, 6


def _coloured(shares: np.ndarray, name: str) -> np.ndarray:
    from matplotlib import colormaps

    rgb = colormaps[name](np.nan_to_num(shares).clip(0, 1), bytes=True)[..., :3]
    rgb[np.isnan(shares)] = MISSING
    return rgb


def _stacked(planes: np.ndarray) -> np.ndarray:
    """(..., H, W, C, 3) -> (..., C H, W, 3), with a white line between two channels."""
    line = np.full_like(planes[..., :1, :, 0, :], 255)
    parts = [part for channel in range(planes.shape[-2]) for part in (line, planes[..., channel, :])]
    return np.concatenate(parts[1:], -3)


@dataclass(frozen=True)
class Colours:
    channels: tuple[Channel, ...]
    least: np.ndarray
    most: np.ndarray
    """The scaled values at the two ends of each channel's map."""

    @classmethod
    def of(cls, field: FieldInfo, frames: np.ndarray) -> Colours:
        """The map covers all but the most extreme of these scaled values, so that one storm hides no drizzle."""
        channels, ends = field.channels[:MOST_CHANNELS], []
        for number in range(len(channels)):
            values = frames[..., number][~np.isnan(frames[..., number])]
            least, most = np.quantile(values, [0.002, 0.998]) if values.size else (0, 1)
            ends.append((least, most if most > least else least + 1))
        return cls(channels, *np.array(ends).T)

    def values(self, frames: np.ndarray) -> np.ndarray:
        shares = (frames[..., : len(self.channels)] - self.least) / (self.most - self.least)
        return _stacked(_coloured(shares, "viridis"))

    def errors(self, differences: np.ndarray) -> np.ndarray:
        return _stacked(_coloured(0.5 + differences / (self.most - self.least), "RdBu_r"))

    def legend(self, *, errors: bool = False, width: int = 260) -> Image.Image:
        bars = []
        for channel, least, most in zip(self.channels, self.least, self.most, strict=True):
            unit = f" [{channel.unit}]" if channel.unit else ""
            low, high = channel.low + channel.span * least, channel.low + channel.span * most
            bars.append((f"{channel.name or 'value'}{unit}", "viridis", low, high))
            if errors:
                bars.append((f"error{unit}", "RdBu_r", (low - high) / 2, (high - low) / 2))
        image = Image.new("RGB", (width, LINE * len(bars) + 18), "white")
        draw, font, length = ImageDraw.Draw(image), ImageFont.load_default(11), max(width - 2 * MARGIN, 2)
        for number, (title, name, low, high) in enumerate(bars):
            top = number * LINE + 16
            draw.text((MARGIN, top - 2), printable(title), "black", font, anchor="ld")
            image.paste(Image.fromarray(_coloured(np.tile(np.linspace(0, 1, length), (BAR, 1)), name)), (MARGIN, top))
            draw.text((MARGIN, top + BAR), f"{low:.4g}", "black", font, anchor="la")
            draw.text((MARGIN + length, top + BAR), f"{high:.4g}", "black", font, anchor="ra")
        top = LINE * len(bars) + 4
        draw.rectangle((MARGIN, top, MARGIN + 10, top + 10), MISSING)
        draw.text((MARGIN + 15, top + 5), "missing", "black", font, anchor="lm")
        return image
