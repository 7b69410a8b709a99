"""Rows are named by their model and sampler, and by whatever else tells them apart."""

import json
from collections import defaultdict
from collections.abc import Mapping

from vpbench.tables.rows import Row


def name_rows(rows: list[Row], given: Mapping[str, str]) -> None:
    """`given` holds the names from study files, by row key."""
    alike = defaultdict(list)
    for row in rows:
        record = row.record
        row.name = given.get(row.key) or " + ".join(filter(None, (record.model, record.sampler)))
        row.name += " (self-reported)" if record.origin == "submitted" else ""
        alike[row.name].append(row)
    for group in alike.values():
        scales = {row.record.scale for row in group}
        for row in group if len(group) > 1 else ():
            peers = [other for other in group if other.record.scale == row.record.scale]
            words = ([row.record.scale] if len(scales) > 1 else []) + _differences(row, peers)
            row.name += f" ({', '.join(words)})" if words else ""


def _differences(row: Row, peers: list[Row]) -> list[str]:
    keys = sorted({key for peer in peers for key in peer.identity})
    values = row.record.settings | row.first.evaluation.settings | row.identity
    words = []
    for key in keys:
        if key in values and any(peer.identity.get(key) != row.identity.get(key) for peer in peers):
            value = values[key]
            text = value if isinstance(value, str) else json.dumps(value)
            words.append(f"{key}={text[:6]}" if key.startswith("code.") else f"{key.removeprefix('model.')}={text}")
    return words
