"""WeatherBench, SEVIR and TaxiBJ, on small files in their published layouts."""

import numpy as np
import pytest

from helpers import protocol
from made_up_fields import FIELD, in_units, write_sevir, write_weatherbench
from vpbench.api import UserError


def test_weatherbench_has_openstls_years_and_joins_the_winds():
    write_weatherbench(["u10", "v10"])
    found = protocol("weatherbench", FIELD | {"data.variables": "uv10"}, root="data")

    def years(clips):
        return {tuple(in_units(found, clips.get(i))[0, 0, 0].astype(float).round(1)) for i in range(len(clips))}

    assert [channel.low for channel in found.info.field.channels] == pytest.approx([2015, 2015.1])
    assert (years(found.validation), years(found.scored)) == ({(2016, 2016.1)}, {(2017, 2017.1), (2018, 2018.1)})
    assert "without 2010, 2011" in found.info.notes[0]
    with pytest.raises(UserError, match="2m_temperature_2010"):
        protocol("weatherbench", root="data")


def test_weatherbench_takes_openstls_levels():
    write_weatherbench("rtuv", (50, 150, 500, 850, 1000))
    for variables, lows in (("r", [0.01]), ("mv", [i / 10 + p / 1e5 for i in range(4) for p in (150, 500, 850)])):
        channels = protocol("weatherbench", FIELD | {"data.variables": variables}, root="data").info.field.channels
        assert [channel.low - 2015 for channel in channels] == pytest.approx(lows, abs=2e-4)


def test_sevir_has_earthformers_split_filters_and_windows():
    write_sevir()
    found = protocol("sevir", root="data", scale="paper")

    def windows(clips):
        return {tuple(clip.frames[0, 0, :2, 0].tolist()) for clip in clips}

    assert windows(map(found.scored.get, range(found.info.clips))) == {(e, t) for e in (3, 7) for t in (0, 12, 24)}
    assert windows(map(found.validation.get, range(len(found.validation)))) == {(2, 0)}
    assert {event for event, _ in windows(found.train.draw(np.random.default_rng(i)) for i in range(40))} == {0, 1}
    assert (found.info.context, found.info.horizon, found.info.field.channels[0].high) == (13, 12, 255)
    assert len(set(found.scored.locations[:, 0])) == 2


@pytest.mark.parametrize("whole", [True, False])
def test_taxibj_is_in_counts_if_its_values_show_their_scale(whole):
    rng = np.random.default_rng(0)
    shape = 120, 4, 2, 8, 8
    counts = [rng.integers(0, 900, shape) if whole else rng.uniform(0, 900, shape) for _ in range(4)]
    names = "X_train", "Y_train", "X_test", "Y_test"
    np.savez("dataset.npz", **{n: (2 * c / 1292 - 1).astype(np.float32) for n, c in zip(names, counts, strict=True)})
    channel = protocol("taxibj", root=".").info.field.channels[0]
    assert (channel.unit, channel.low, channel.high) == (("taxis", 0, 1292) if whole else (None, -1, 1))
