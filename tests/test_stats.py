from itertools import pairwise

import numpy as np
import pytest
from scipy import signal, stats

from vpbench.stats.clusters import clusters
from vpbench.stats.differences import difference, holm
from vpbench.stats.intervals import estimate

CLIPS = 240


def test_cells_agree_with_scipy():
    values = [0.31, 0.35, 0.28, 0.4]
    assert estimate(values).ci95 == pytest.approx(stats.t.interval(0.95, 3, np.mean(values), stats.sem(values)))
    assert estimate(values).std == pytest.approx(stats.tstd(values))
    assert estimate([0.3]).ci95 is None


def own_groups(clips):
    return clusters(np.array([(i, i, 0, 10) for i in range(clips)]))


def test_with_one_term_the_test_is_welchs_or_the_paired_t():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 1))
    assert difference(a, b, paired=False, clustering=None).p == pytest.approx(
        stats.ttest_ind(a, b, equal_var=False).pvalue[0]
    )
    assert difference(a, b, paired=True, clustering=None).p == pytest.approx(stats.ttest_rel(a, b).pvalue[0])
    assert difference(a.T, b.T, paired=False, clustering=own_groups(5)).p == pytest.approx(
        stats.ttest_rel(a, b).pvalue[0]
    )


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])


def test_blocks_of_time_share_no_frame():
    starts = np.random.default_rng(0).integers(0, 500, 200)
    found = clusters(np.array([(0, 0, start, start + 24) for start in starts]))
    blocks = [starts[found.of_clip == block] for block in range(found.count)]
    assert found.by_time
    assert found.count >= 5
    assert all(one.max() + 24 <= following.min() for one, following in pairwise(blocks))


def simulate(seeds, paired, footage, seed_sd, gap=0.0, trials=5000):
    """The share of comparisons with a claim, and of intervals that cover the true gap."""
    rng = np.random.default_rng(seeds)
    if footage == "groups":  # of unequal sizes
        group = rng.integers(0, 30, CLIPS)
        places = np.stack([group, group, 0 * group, 0 * group + 10], 1)
        by_clip = 0.3 * rng.normal(size=(trials, 30))[:, group] + 0.5 * rng.normal(size=(trials, CLIPS))
    else:  # one recording, whose errors are correlated over about five clips
        places = np.array([(0, 0, 10 * i, 10 * i + 10) for i in range(CLIPS)])
        by_clip = signal.lfilter([0.3], [1, -0.8], rng.normal(size=(trials, CLIPS + 30)))[:, 30:]
    clustering, claims, covered = clusters(places), 0, 0
    for effect in by_clip:
        in_common = paired * 0.3 * rng.normal(size=(seeds, 1))
        a, b = in_common + seed_sd * rng.normal(size=(2, seeds, 1)) + 0.1 * rng.normal(size=(2, seeds, CLIPS))
        found = difference(a + effect + gap, b, paired=paired, clustering=clustering)
        claims += found.p < 0.05
        covered += abs(found.mean - gap) <= found.half_width
    return claims / trials, covered / trials


@pytest.mark.slow
@pytest.mark.parametrize("seed_sd", [0.03, 0.15, 0.5])
@pytest.mark.parametrize("footage", ["groups", "recording"])
@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_false_claims_stay_near_their_nominal_rate(seeds, paired, footage, seed_sd):
    claims, covered = simulate(seeds, paired, footage, seed_sd)
    print(f"false claims {claims:.3f}")
    assert claims <= 0.067  # 6%, and two standard errors of the simulation
    assert 0.933 <= covered <= 0.98


@pytest.mark.parametrize("footage", ["groups", "recording"])
@pytest.mark.parametrize("paired", [False, True])
def test_a_real_gap_is_found(paired, footage):
    claims, covered = simulate(5, paired, footage, 0.15, gap=0.6, trials=300)
    assert claims > 0.9
    assert covered > 0.9


def test_the_seeds_needed_are_those_of_a_power_analysis():
    a = np.array([[-1.0], [0.0], [1.0]])
    # A paired t-test needs 10 pairs to find a gap of one standard deviation four times in five.
    assert difference(a + 1, 0 * a, paired=True, clustering=None).seeds_needed() == 10
    assert difference(a + 0.01, 0 * a, paired=True, clustering=None).seeds_needed() is None
