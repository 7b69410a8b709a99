"""SEVIR's radar mosaics of vertically integrated liquid, by Earthformer's protocol."""

import csv
import zlib
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from vpbench.api import Channel, Listing, Split, UserError, Video
from vpbench_fields import SEVIROptions

FRAMES, HOP = 49, 12
TRAIN_UNTIL, VAL_UNTIL = datetime(2019, 1, 1), datetime(2019, 6, 1)


class Event(NamedTuple):
    id: str
    file: str
    number: int
    split: Split


def listing(root: Path, options: SEVIROptions) -> Listing:
    folder = next((one for one in (root, root / "sevir") if (one / "CATALOG.csv").is_file()), None)
    if folder is None:
        raise UserError(f"{root} holds no CATALOG.csv. Check --data-root.")
    listed = _events(folder / "CATALOG.csv")
    present = {file for file in {event.file for event in listed} if (folder / "data" / file).is_file()}
    events = [event for event in listed if event.file in present]
    if not events:
        raise UserError(f"{folder / 'data'} holds none of the VIL files that CATALOG.csv lists.")
    notes = [f"A partial copy: {len(events)} of {len(listed)} events."] if len(events) < len(listed) else []

    taken: Counter[Split] = Counter()
    clips = defaultdict(list)
    for event in sorted(events, key=lambda event: (zlib.crc32(event.id.encode()), event.id)):
        if options.events is None or taken[event.split] < options.events:
            taken[event.split] += 1
            clips[event.file, event.split].append(event.number)
    if taken.total() < len(events):
        notes.append(f"A fixed subset: {taken.total()} of {len(events)} events (data.events).")

    windows = tuple((start, start + options.span) for start in range(0, max(FRAMES - options.span, 0) + 1, HOP))
    videos = [
        Video(folder / "data" / file, split, ranges=windows, keys=("vil",), independent=True, clips=tuple(sorted(own)))
        for (file, split), own in sorted(clips.items())
    ]
    return Listing(videos, notes=notes, channels=[Channel("vil", "levels", 0, 255)])


def _events(catalogue: Path) -> list[Event]:
    """Those with nothing missing. Where a split lists an id twice, neither is taken."""
    events = []
    try:
        with catalogue.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                if row["img_type"] == "vil" and float(row["pct_missing"] or "nan") == 0:
                    time = datetime.fromisoformat(row["time_utc"])
                    split: Split = "train" if time <= TRAIN_UNTIL else "val" if time <= VAL_UNTIL else "test"
                    events.append(Event(row["id"], row["file_name"], int(row["file_index"]), split))
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{catalogue} is not SEVIR's catalogue as it was published ({error}). Fetch it again."
        ) from None
    counts = Counter((event.id, event.split) for event in events)
    return [event for event in events if counts[event.id, event.split] == 1]
