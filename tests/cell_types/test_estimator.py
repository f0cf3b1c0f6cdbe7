import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from halx import CellTypes, Cytometree, HalxError
from halx.cell_types.model_file import load_type_model, save_type_model
from halx.cohort.cell_type_table import BUILT_IN_TABLES, get_type_table_path, read_type_table
from halx.preprocessing.thresholds import MarkerThresholds, Microclusters
from tests.support.cell_type_scores import LINEAGE_PATTERNS, compute_f1_by_type, map_gates_to_types
from tests.support.datasets import load_pooled_cells

MARKERS = ["CD3e", "CD4", "141Pr_CD8a", "CD20", "CD14", "CD56", "CD197", "CD45RA"]
CD4_T_CELL = "T cell/CD4 T cell"
# Each type's bits are 1 where it is positive, in the order of MARKERS.
PHENOTYPES = {
    f"{CD4_T_CELL}/Naive CD4 T cell": "11000011",
    f"{CD4_T_CELL}/Effector memory CD4 T cell": "11000000",
    "T cell/CD8 T cell/Naive CD8 T cell": "10100011",
    "B cell": "00010001",
    "Monocyte": "00001000",
    "NK cell": "00000101",
    "Unknown": "00000000",
}


def simulate_blood(seed, cell_count=6000):
    """Return a DataFrame of transformed cells × MARKERS, and each cell's true type."""
    rng = np.random.default_rng(seed)
    type_indices = rng.choice(len(PHENOTYPES), cell_count, p=[0.3, 0.15, 0.2, 0.1, 0.13, 0.02, 0.1])
    levels = 4 * np.array([list(map(int, bits)) for bits in PHENOTYPES.values()])
    cells = pd.DataFrame(rng.normal(levels[type_indices], 0.4), columns=MARKERS)
    return cells, np.array(list(PHENOTYPES))[type_indices]


@pytest.mark.parametrize("seed", range(3))
def test_the_built_in_types_reach_the_depth_that_the_panel_allows_under_any_marker_alias(seed):
    cells, true_types = simulate_blood(seed)
    new_cells, expected = simulate_blood(seed + 10)
    estimator = CellTypes("human", random_state=seed).fit(cells)
    assert (estimator.labels_ == true_types).mean() > 0.995
    assert (estimator.predict(new_cells[MARKERS[::-1]]) == expected).mean() > 0.995
    assert estimator.evidence().set_index("population").evidence["B cell"].startswith("CD20+ 100%")
    shallow_labels = CellTypes("human").fit(cells[MARKERS[:6]]).labels_
    assert set(shallow_labels[true_types == f"{CD4_T_CELL}/Naive CD4 T cell"]) == {CD4_T_CELL}


def test_failed_stains_leave_t_cells_without_a_subtype():
    cells, true_types = simulate_blood(0)
    cells[MARKERS[1:3]] = np.random.default_rng(1).normal(0, 0.4, (len(cells), 2))
    assert set(CellTypes("human").fit(cells).labels_[np.char.startswith(true_types, "T")]) == {"T cell"}


def test_a_cell_type_that_only_a_new_sample_has_is_unknown():
    cells, true_types = simulate_blood(0)
    tumour_cells = cells[:200] + 9 * np.eye(8)[4] + 9 * np.eye(8)[5]
    for estimator in (CellTypes("human").fit(cells), CellTypes().fit(cells, true_types)):
        assert set(estimator.predict(tumour_cells)) == {"Unknown"}


@pytest.mark.parametrize(
    "text",
    [
        "T: CD3+ CD20-\nB: CD20+ CD3-\n",
        "My types\n\nT: cd3+, CD20\u2212\nB: CD19|CD20+ (CD3-) (CD66b-)\n",
        "name\tmarkers\nT\tCD3+CD20-\nB\tCD20+ CD3-\n",
        "Populations,CD3,CD20,CD4\nT,1,-1,\nB,-1,1,\n",
        "CD20,type,CD3,Remarks\n-1E+00,T,1,checked\n1,B,-1,\n",
        "A title\n\n;CD3;CD20\nT;1;-1\n\nB;-1,0;1,0\n",
    ],
)
def test_a_table_in_any_form_names_its_types_and_no_others(tmp_path, text):
    (tmp_path / "types.csv").write_text(text)
    cells, true_types = simulate_blood(0)
    expected = np.select([np.char.startswith(true_types, "T"), true_types == "B cell"], ["T", "B"], "Unknown")
    assert (CellTypes(tmp_path / "types.csv").fit(cells).labels_ == expected).mean() > 0.995


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("T: CD3+ CDx4+", '"CDx4" is neither'),
        ("T: CD3+ CD4", '"CD4" needs'),
        ("T: CD3+ CD3-", "both"),
        ("DC: CD11c+", "none of its cell types"),
        ("type,CD3,CD4,CD20\nT,1,-1,high\nB,-1,,1", 'CD20 is "high"'),
    ],
)
def test_an_invalid_table_is_rejected(tmp_path, text, message):
    (tmp_path / "types.csv").write_text(text)
    with pytest.raises(HalxError, match=message):
        read_type_table(tmp_path / "types.csv", MARKERS)


@pytest.mark.parametrize("species", BUILT_IN_TABLES)
def test_every_built_in_type_can_be_resolved_by_a_full_panel(species):
    lines = (line for line in get_type_table_path(species).read_text().splitlines() if line[:1] not in "#")
    terms = (term for line in lines for term in line.partition(": ")[2].split() if "CL:" not in term)
    markers = {name for term in terms for name in term.strip("()")[:-1].split("|")}
    assert read_type_table(get_type_table_path(species), sorted(markers))[1] == []


def test_supervised_types_are_as_accurate_as_a_full_forest_and_keep_numeric_labels():
    rng = np.random.default_rng(0)
    cells = rng.random((6000, 4))
    labels = 7 + (cells[:, 0] > 0.3) + 2 * (cells[:, 1] > cells[:, 2])
    predictions = CellTypes().fit(cells[:3000], labels[:3000]).predict(cells[3000:])
    forest = RandomForestClassifier(50, random_state=0).fit(cells[:3000], labels[:3000])
    assert (predictions == labels[3000:]).mean() > forest.score(cells[3000:], labels[3000:]) - 0.01


@pytest.mark.parametrize("is_supervised", [False, True])
def test_stored_types_give_the_same_names(tmp_path, is_supervised):
    cells, true_types = simulate_blood(0)
    estimator = CellTypes().fit(cells, true_types) if is_supervised else CellTypes("human").fit(cells)
    save_type_model(tmp_path / "types.npz", estimator.types_, MARKERS, {})
    stored_model, _ = load_type_model(tmp_path / "types.npz")
    type_indices, _ = stored_model.classify_cells(cells.to_numpy(np.float32))
    assert np.array_equal(np.array(stored_model.names)[type_indices], estimator.labels_)


@pytest.mark.parametrize(("name", "species"), [("levine32_h2", "human"), ("mouse_flow", "mouse")])
def test_the_built_in_lineages_agree_with_manual_gates(data, name, species):
    cells, gates = load_pooled_cells(name)
    expected = map_gates_to_types(gates, LINEAGE_PATTERNS)
    assert compute_f1_by_type(expected, CellTypes(species).fit(cells).labels_).mean() > 0.95


def simulate_rare_and_failed_markers(cell_count=30_000):
    """Return cells of which 1% are CD38+ DR+, with a marker `failed` that is noise; and the mask of that 1%."""
    rng = np.random.default_rng(0)
    is_helper = rng.random(cell_count) < 0.4
    is_activated = rng.random(cell_count) < 0.01
    levels = {
        "CD4": 3 * is_helper,
        "CD8": 3 * ~is_helper,
        "CD38": 2.5 * is_activated,
        "DR": 2.5 * is_activated,
    }
    cells = pd.DataFrame({marker: rng.normal(level, 0.4) for marker, level in levels.items()})
    noise = 0.3 * rng.standard_t(4, cell_count)
    outliers = 6 * (rng.random(cell_count) < 4e-4)
    return cells.assign(failed=noise + outliers), is_activated


def test_thresholds_detect_rare_positives_and_are_robust_to_noise_and_outliers():
    cells = simulate_rare_and_failed_markers()[0].to_numpy(np.float32)
    cells[:20, 0] = -500
    thresholds = MarkerThresholds.from_microclusters(Microclusters.from_cells(cells))
    assert thresholds.distinct.tolist() == [True] * 4 + [False]
    assert thresholds.negative[:4] == pytest.approx([0] * 4, abs=0.2)
    assert thresholds.threshold[:4] == pytest.approx([1.5, 1.5, 1.25, 1.25], abs=0.3)


def test_a_rare_phenotype_is_counted_and_one_on_a_failed_marker_is_unresolved():
    cells, is_activated = simulate_rare_and_failed_markers()
    counts = Cytometree().fit(cells).count(cells, {"active": "CD38+ DR+", "none": "failed+"}).cells
    assert counts["active"] == pytest.approx(is_activated.sum(), rel=0.07)
    assert pd.isna(counts["none"])


def test_supervised_types_adapt_to_a_change_of_staining_but_not_of_abundance(tmp_path):
    cells, true_types = simulate_blood(0)
    new_cells, expected = simulate_blood(1)
    estimator = CellTypes().fit(cells, true_types)
    restained = new_cells * np.linspace(0.7, 1.1, 8) + [0, 2, 0, 1, 1.9, 0, -0.5, 1.5]
    uncorrected = estimator.classes_[estimator.types_.classify_cells(restained.to_numpy(np.float32))[0]]
    assert (uncorrected == expected).mean() < 0.99 < (estimator.predict(restained) == expected).mean()
    save_type_model(tmp_path / "types.npz", estimator.types_, MARKERS, {})
    stored_model = load_type_model(tmp_path / "types.npz")[0]
    assert stored_model.adapt_to_batch(restained.to_numpy(np.float32)).correction is not None
    no_t_cells = new_cells[~np.char.startswith(expected, "T")].to_numpy(np.float32)
    assert stored_model.adapt_to_batch(no_t_cells).correction is None


def test_overcompensated_cells_below_zero_are_not_the_negative_level():
    rng = np.random.default_rng(0)
    cells = rng.normal(1 + 2.5 * (rng.random((20_000, 3)) < 0.4), 0.3).astype(np.float32)
    cells[:1200, 0] = -rng.exponential(5, 1200)
    assert 1.8 < MarkerThresholds.from_microclusters(Microclusters.from_cells(cells)).threshold[0] < 2.7


@pytest.mark.parametrize(("omitted", "similar"), [("pDCs", "Basophils"), ("Basophils", "pDCs")])
def test_a_type_omitted_from_a_table_is_unknown_and_a_similar_type_keeps_its_name(
    data, tmp_path, omitted, similar
):
    """pDCs differ from basophils only in HLA-DR, which is dimmer on them than on monocytes."""
    cells, gates = load_pooled_cells("levine32_h2")
    table = pd.read_csv(data / "levine32_h2" / "cell_types.csv", index_col=0)
    table.drop(omitted).to_csv(tmp_path / "types.csv")
    other_unknown_fractions = []
    for seed in range(5):
        labels = CellTypes(tmp_path / "types.csv", random_state=seed).fit(cells).labels_
        assert (labels[gates == omitted] == "Unknown").mean() > 0.85
        assert (labels[gates == similar] == similar).mean() > 0.85
        other_unknown_fractions.append((labels[gates != omitted] == "Unknown").mean())
    # About one fit in 30 also leaves 5% of the other cells unknown.
    assert np.median(other_unknown_fractions) < 0.02
