import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from halx.cohort.panel import Marker
from halx.errors import HalxError
from halx.preprocessing.cleaning.pregating import apply_pregates, fit_pregates
from halx.preprocessing.cleaning.scatter_singlets import fit_scatter_singlets
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from tests.fcs_files import simulate_ion_counts, write_fcs

MASS_PREGATES = ["beads", "dead", "singlets", "cd45"]
CHANNELS = ["Y89Di", "Ce140Di", "Eu151Di", "Ir191Di", "Pt195Di", "Er170Di"]
STAINS = ["89Y_CD45", "140Ce_CD93", "151Eu_CD123", "191Ir_DNA1", "195Pt_Cisplatin", "170Er_CD3"]
# By event type, in each of CHANNELS. A type that a pre-gate should remove has that gate's name.
MEAN_ION_COUNTS = {
    "lymphocyte": [300, 0.1, 0.3, 400, 1, 100],
    "granulocyte": [12, 0.1, 0.3, 560, 7, 0.3],
    "CD93-bright cell": [200, 900, 0.3, 400, 2, 0.3],
    "beads": [0.1, 1500, 1200, 0.1, 0.1, 0.1],
    "dead": [200, 0.1, 0.3, 400, 400, 30],
    "singlets": [300, 0.1, 0.3, 15, 1, 10],
    "cd45": [0.3, 0.1, 0.3, 400, 1, 0.3],
}


def gate_simulated_sample(tmp_path, sizes, pregates=MASS_PREGATES, seed=0):
    """Pre-gate a file with `sizes` events of each type. Return the events' types, the retained mask and the losses."""
    rng = np.random.default_rng(seed)
    event_types = np.repeat(list(sizes), list(sizes.values()))
    means = np.array([MEAN_ION_COUNTS[event_type] for event_type in event_types])
    means = means * rng.lognormal(0, [0.4, 0.2, 0.2, 0.1, 0.5, 0.4], means.shape)
    path = write_fcs(tmp_path / "a.fcs", simulate_ion_counts(means, rng), STAINS, CHANNELS)
    result = apply_pregates(
        SampleCells(path, Preparation.from_config([Marker("CD3")], {"pregates": pregates}))
    )
    return event_types, result.retained_mask, result.losses


def compute_cohort_masks(tmp_path, files, pregates, cofactor=5):
    """Fit `pregates` to `files`, each a dict of values by channel, and return each file's retained mask."""
    preparation = Preparation.from_config([Marker("CD3", cofactor=cofactor)], {"pregates": pregates})
    samples = []
    for index, channels in enumerate(files):
        event_count = len(next(iter(channels.values())))
        columns = {"CD3": np.ones(event_count)} | channels
        path = write_fcs(tmp_path / f"{index}.fcs", np.column_stack([*columns.values()]), None, list(columns))
        samples.append(SampleCells(path, preparation))
    fits = fit_pregates(samples)
    return [apply_pregates(cells, fits).retained_mask for cells in samples]


def test_each_gate_removes_its_target_events_on_channels_outside_the_panel(tmp_path):
    sizes = {
        "lymphocyte": 5000,
        "granulocyte": 3000,
        "CD93-bright cell": 300,
        "beads": 200,
        "dead": 400,
        "singlets": 600,
        "cd45": 800,
    }
    event_types, retained_mask, losses = gate_simulated_sample(tmp_path, sizes)
    assert retained_mask[np.isin(event_types, MASS_PREGATES)].mean() < 0.01
    for cell_type in sizes.keys() - MASS_PREGATES:
        assert retained_mask[event_types == cell_type].mean() > 0.97, cell_type
    assert [loss.removed for loss in losses] == pytest.approx(
        [sizes[gate] for gate in MASS_PREGATES], rel=0.12
    )
    assert sum(loss.removed for loss in losses) == (~retained_mask).sum()


@pytest.mark.parametrize(
    "sizes",
    [
        {"lymphocyte": 8000, "granulocyte": 2000},
        {"lymphocyte": 300, "granulocyte": 9000},
        {"granulocyte": 5000},
        {"lymphocyte": 40},
        {"lymphocyte": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_a_clean_sample_retains_almost_all_events_including_cd45_dim_granulocytes(tmp_path, sizes, seed):
    _, retained_mask, _ = gate_simulated_sample(tmp_path, sizes, seed=seed)
    assert retained_mask.mean() > 0.995


@pytest.mark.parametrize("mean_count", [0.1, 8, 15, 25, 60])
def test_a_faint_dna_stain_removes_no_cells(tmp_path, mean_count):
    rng = np.random.default_rng(0)
    values = np.float32(simulate_ion_counts(mean_count * rng.lognormal(0, 0.3, 10_000), rng))
    assert compute_cohort_masks(tmp_path, [{"Ir191Di": values}], ["singlets"])[0].mean() > 0.99


@pytest.mark.parametrize(("cofactor", "noise"), [(5, 0.5), (150, 40), (3000, 800)])
def test_without_metal_names_the_panels_cofactor_separates_negative_from_dim(tmp_path, cofactor, noise):
    rng = np.random.default_rng(0)
    level = np.repeat([0, 5, 80], 2000)
    values = cofactor * level * rng.lognormal(0, 0.3, len(level)) + rng.normal(0, noise, len(level))
    preparation = Preparation.from_config([Marker("CD45", cofactor=cofactor)], {"pregates": ["cd45"]})
    retained_mask = apply_pregates(
        SampleCells(write_fcs(tmp_path / "a.fcs", values[:, None], ["CD45"]), preparation)
    ).retained_mask
    assert (retained_mask == (level > 0)).mean() > 0.998


@pytest.mark.parametrize("tetraploid_fraction", [0, 0.2, 0.7])
def test_doublets_are_removed_by_pulse_and_tetraploid_cells_are_retained(tmp_path, tetraploid_fraction):
    rng = np.random.default_rng(0)
    event_types = rng.choice(3, 10_000, p=[0.92 - tetraploid_fraction, tetraploid_fraction, 0.08])
    dna = rng.lognormal(6, 0.12, len(event_types)) * np.array([1, 2, 2])[event_types]
    length = rng.normal(np.array([18, 19, 34])[event_types], 2).round()
    [retained_mask] = compute_cohort_masks(tmp_path, [{"Ir191Di": dna, "Event_length": length}], ["singlets"])
    assert all(
        retained_mask[event_types == cell_type].mean() > 0.96
        for cell_type in np.unique(event_types[event_types < 2])
    )
    assert retained_mask[event_types == 2].mean() < 0.05
    assert compute_cohort_masks(tmp_path, [{"Ir191Di": dna}], ["singlets"])[0].mean() > 0.995


def test_scatter_separates_debris_and_doublets_from_small_and_large_cells(tmp_path):
    rng = np.random.default_rng(0)
    event_types = rng.choice(["debris", "small", "large", "doublet"], 20_000, p=[0.15, 0.55, 0.25, 0.05])
    size = (
        pd.Series(event_types).map({"debris": 8e3, "small": 6e4, "large": 1.2e5, "doublet": 1.2e5}).to_numpy()
    )
    area = size * rng.lognormal(0, np.where(event_types == "debris", 0.35, 0.12))
    height = area * np.where(event_types == "doublet", 0.55, 0.8) * rng.lognormal(0, 0.03, len(event_types))
    side_scatter = (
        size * np.where(event_types == "large", 0.8, 0.3) * rng.lognormal(0, 0.25, len(event_types))
    )
    [retained_mask] = compute_cohort_masks(
        tmp_path, [{"FSC-A": area, "FSC-H": height, "SSC-A": side_scatter}], ["debris", "singlets"], 150
    )
    retained_fractions = pd.Series(retained_mask).groupby(event_types).mean()
    assert min(retained_fractions.small, retained_fractions.large) > 0.99
    assert max(retained_fractions.debris, retained_fractions.doublet) < 0.05


def test_large_live_cells_are_retained_and_dead_cells_are_removed_even_as_a_majority(tmp_path):
    rng = np.random.default_rng(0)
    files, live_masks = [], []
    for large_cell_fold, dead_fraction in [(10, 0.05)] * 3 + [(20, 0.05)] * 3 + [(10, 0.85)]:
        live_fraction = 1 - dead_fraction
        populations = rng.choice(3, 5000, p=[0.7 * live_fraction, 0.3 * live_fraction, dead_fraction])
        stain = np.array([3, 3 * large_cell_fold, 1500])[populations] * rng.lognormal(0, 0.3, 5000)
        files.append({"Pt195Di": simulate_ion_counts(stain, rng)})
        live_masks.append(populations < 2)
    retained_masks = compute_cohort_masks(tmp_path, files, [{"gate": "dead", "channel": "Pt195Di"}])
    for retained_mask, is_live in zip(retained_masks, live_masks, strict=True):
        assert (retained_mask == is_live).mean() > 0.995


def test_six_element_beads_are_removed(tmp_path):
    rng = np.random.default_rng(0)
    is_bead = np.arange(10_000) < 1000
    channels = [
        "Y89Di",
        "In115Di",
        "Ce140Di",
        "Tb159Di",
        "Lu175Di",
        "Bi209Di",
        "Eu151Di",
        "Eu153Di",
        "Ho165Di",
    ]
    means = np.where(is_bead[:, None], [800] * 6 + [0.2] * 3, [300, 40, 0.2, 5, 80, 30, 20, 20, 1])
    counts = simulate_ion_counts(means * rng.lognormal(0, 0.3, means.shape), rng)
    assert_array_equal(
        compute_cohort_masks(tmp_path, [dict(zip(channels, counts.T, strict=True))], ["beads"])[0], ~is_bead
    )


def test_saturated_events_are_those_at_the_top_of_a_markers_range(tmp_path):
    [retained_mask] = compute_cohort_masks(
        tmp_path, [{"CD3": np.array([5, 262143, 262000, 262144.0])}], ["saturated"], 150
    )
    assert retained_mask.tolist() == [True, False, True, False]


@pytest.mark.parametrize("dead_fraction", [0.002, 0.1, 0.85])
def test_dead_cells_are_removed_in_fluorescence_whether_rare_or_a_majority(tmp_path, dead_fraction):
    rng = np.random.default_rng(0)
    is_dead = rng.random(20_000) < dead_fraction
    values = np.float32(rng.normal(100, 80, len(is_dead)) + is_dead * rng.lognormal(9.5, 0.5, len(is_dead)))
    assert (
        compute_cohort_masks(tmp_path, [{"Viability": values}], ["dead"], 150)[0] != is_dead
    ).mean() > 0.9995


def test_an_explicit_range_is_inclusive_and_counts_only_what_earlier_gates_retained(tmp_path):
    gates = [
        {"gate": "a", "channel": "CD4", "low": 20},
        {"gate": "dead", "channel": "FL3-A", "low": 150, "high": 300},
    ]
    preparation = Preparation.from_config([Marker("CD3")], {"pregates": gates})
    retained_mask, losses, _ = apply_pregates(SampleCells(write_fcs(tmp_path / "a.fcs"), preparation))
    assert_array_equal(retained_mask, [False, True, True, False])
    assert losses == [("a", "FL2-A", 20, np.inf, 1), ("dead", "FL3-A", 150, 300, 1)]


def test_nothing_is_removed_without_pregates_in_the_config(tmp_path):
    _, retained_mask, losses = gate_simulated_sample(tmp_path, {"lymphocyte": 100, "beads": 100}, pregates=[])
    assert (retained_mask.all(), losses) == (True, [])


@pytest.mark.parametrize(
    ("gate", "transform", "message"),
    [
        ("bead", "arcsinh", 'Closest: "beads"'),
        ("dead", "arcsinh", 'no channel is recognised for the pre-gate "dead"'),
        ({"gate": "x", "channel": "CD4", "low": 2, "high": 1}, "arcsinh", "keep nothing"),
        ({"gate": "dead", "channel": "CD4"}, "none", "transformed already"),
    ],
)
def test_an_invalid_gate_is_rejected(tmp_path, gate, transform, message):
    with pytest.raises(HalxError, match=message):
        SampleCells(
            write_fcs(tmp_path / "a.fcs"),
            Preparation.from_config([Marker("CD3", transform=transform)], {"pregates": [gate]}),
        )


def test_a_real_helios_file_loses_its_beads_and_keeps_events_that_carry_only_cerium(data):
    preparation = Preparation.from_config([Marker("Ce140Di"), Marker("Lu175Di")], {"pregates": ["beads"]})
    cells = SampleCells(data / "instruments" / "cytof_helios_metal_prefixed_pns.fcs", preparation)
    retained_mask = apply_pregates(cells).retained_mask
    cerium, lutetium = cells.read_untransformed().T
    assert_array_equal(~retained_mask, (cerium > 1000) & (lutetium > 1000))
    assert (~retained_mask).sum() > 100
    assert (cerium[retained_mask] > 1000).sum() > 10


def test_events_with_equal_scatter_areas_are_assigned_to_knots_in_file_order():
    rng = np.random.default_rng(0)
    areas = rng.choice([1e4, 2e4], 1200)
    widths = rng.lognormal(10, 0.05, len(areas))
    first_knot_rows = np.flatnonzero(areas == 1e4)[:100]
    fit = fit_scatter_singlets([{"fsc a": areas, "fsc w": widths}])
    assert fit["fsc"]["usual"][0] == pytest.approx(np.quantile(np.log(widths[first_knot_rows]), 0.25))
