"""The report's Methods text. `check_statements` verifies each of its sentences against a run's files."""

import html
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from halx import __version__
from halx.cohort.config import load_config
from halx.cohort.panel import Marker
from halx.hal.scaling import Scaling
from halx.hal.tree import MergeTree
from halx.io.archive import read_archive, read_array, read_metadata
from halx.report.data.methods import describe_transforms

INTEGER = r"([\d,]+)"
SENTENCE_BOUNDARY = r"(?<=[^l]\.) |(?<=[^a]l\.) "  # a space after a full stop, except that of "et al."


def read_methods_text(report_path):
    """Return the Methods paragraphs of the report at `report_path`, as plain text with single spaces."""
    markup = re.search(r'id="methods-text">(.*?)<ul class="references"', report_path.read_text(), re.S)[1]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def parse_group(text):
    """Return a regex group's `text` as an int if it is an integer, and otherwise unchanged."""
    return int(text.replace(",", "")) if re.fullmatch(INTEGER, text or "") else text


def check_statements(study):
    """Assert that each sentence in the Methods of `study` has a predicate and satisfies it. Return the text."""
    text = read_methods_text(study.results / "report.html")
    config = load_config([study.directory / "study.yaml"], {})
    predicates = (
        build_preprocessing_predicates(study)
        | build_embedding_predicates(study, config)
        | build_clustering_predicates(study, config)
        | ComparisonChecker(study).build_predicates()
        | build_inference_predicates(study)
    )
    for sentence in re.split(SENTENCE_BOUNDARY, text):
        matches = [match for pattern in predicates if (match := re.fullmatch(pattern, sentence))]
        assert matches, f"Unchecked: {sentence}"
        for match in matches:
            predicate = predicates[match.re.pattern]
            assert predicate(*map(parse_group, match.groups())), f"False: {sentence}"
    return text


def build_preprocessing_predicates(study):
    """Return a predicate on the groups of each sentence pattern about the samples and panel of `study`."""
    events = study.read_table("events")
    panel = pd.read_csv(study.directory / "panel.tsv", sep="\t").query("role != 'ignore'")
    seed = read_metadata(study.results / "model.npz")["seed"]

    def check_pregates(gates, cell_count):
        """Return whether `gates` and `cell_count` match the `pregates` and `events` tables."""
        expected_gates = study.read_table("pregates").gate.unique().tolist()
        return gates.split(", ") == expected_gates and cell_count == events.cells.sum()

    def check_flagged_count(count):
        """Return whether `count` is the number of flagged samples in the `counts` table."""
        flagged_samples = study.read_table("sample_quality", "flagged == 'yes'")["sample"]
        return count == flagged_samples.isin(study.read_table("counts")["sample"]).sum()

    return {
        rf"Cytometry data from {INTEGER} samples \({INTEGER} events\) were analysed with halx (\S+), .* seed (\d+)\.": (
            lambda *values: values == (len(events), events.events.sum(), __version__, seed)
        ),
        r"The markers’ transform was (\w+) with cofactor (\d+)\.": (
            lambda name, cofactor: set(panel["transform"]) == {name} and set(panel.cofactor) == {cofactor}
        ),
        rf"Pre-gates \((.*)\) left {INTEGER} cells\.": check_pregates,
        r"(\d+) samples? that quality control flagged remained in the analysis\.": check_flagged_count,
    }


def build_embedding_predicates(study, config):
    """Return a predicate on the groups of each sentence pattern about the downsample and embedding of `study`."""
    work_directory = study.results / "work"
    _, downsample = read_archive(work_directory / "downsample.npz")
    downsample_count, marker_count = downsample["cells"].shape
    embedded_count = len(read_array(work_directory / "embedding.npz", "rows"))
    settings = config["embedding"]

    def check_downsample(scaling, cell_count):
        """Return whether `scaling` and `cell_count` match the stored scaling and a balanced downsample."""
        scales = Scaling.from_arrays(read_archive(work_directory / "scaling.npz")[1]).scale
        quotas = np.bincount(downsample["sample"])
        sample_sizes = study.read_table("events").cells.to_numpy()
        is_balanced = ((quotas == sample_sizes) | (quotas >= quotas.max() - 1)).all()
        return (scaling == "z-scored") == (np.ptp(scales) > 0) and cell_count == quotas.sum() and is_balanced

    def check_embedding(
        cell_count, rare_clause, component_count, neighbour_count, epoch_count, metric_clause
    ):
        """Return whether the counts and optional clauses match the embedding and its settings."""
        expected_components = settings.get("pca_components") and min(settings["pca_components"], marker_count)
        return (
            (cell_count or downsample_count) == embedded_count
            and bool(rare_clause) == (embedded_count < downsample_count)
            and component_count == expected_components
            and (neighbour_count, epoch_count) == (settings["neighbours"], settings["epochs"])
            and bool(metric_clause) == settings["learn_metric"]
        )

    return {
        r"Cells were clustered on (\d+) markers with halx’s variant of HAL-x .*": (
            lambda count: count == marker_count
        ),
        rf"Markers were (z-scored|.* pooled .*), and the model learnt from {INTEGER} cells, drawn equally from .*": (
            check_downsample
        ),
        rf"(?:All of these|Of these, (\d[\d,]*\d)(, chosen to favour rare populations,)?) "
        rf"were embedded (?:from {INTEGER} "
        r"principal components )?by UMAP \(.*own implementation, (\d+) neighbours, "
        r"(\d+) epochs\)(, under a metric.*)?\.": check_embedding,
    }


def build_clustering_predicates(study, config):
    """Return a predicate on the groups of each sentence pattern about the clusters and gates of `study`."""
    clusters = study.read_table("clusters")
    main_clusters = clusters[clusters.main_depth]
    linkage = config["linkage"]

    def check_leaves(refinement_clause, leaf_count):
        """Return whether `refinement_clause` and `leaf_count` match the linkage settings and the model."""
        expected_count = MergeTree.load(study.results / "model.npz").n_leaves
        return bool(refinement_clause) == linkage["refine"] and leaf_count == expected_count

    def check_depths(depth_list):
        """Return whether `depth_list` matches the clusters' depths, and the main depth counts every cell."""
        depths = set(map(float, re.findall(r"[\d.]+", depth_list)))
        cell_count = study.read_table("events").cells.sum()
        return depths == set(clusters.cv_score) and main_clusters.cells.sum() == cell_count

    def check_main_depth(depth, cluster_count):
        """Return whether `depth` and `cluster_count` match the configured main depth."""
        is_main = float(depth) == main_clusters.cv_score.iloc[0]
        return is_main and cluster_count == len(main_clusters) and "depths" in study.config

    def check_gating(threshold):
        """Return whether one shared gate tree uses `threshold`, with root thresholds that vary by sample."""
        tree = study.read_table("gate_tree")
        return (
            tree.d.min() >= float(threshold) == config["gating"]["threshold"]
            and set(tree["sample"]) == {""}
            and study.read_table("gate_thresholds", "node == 0").threshold.nunique() > 1
        )

    return {
        r"Density modes of the embedding(, refined in marker space,)? gave (\d+) leaves\.": check_leaves,
        r"They were joined .* cv-score: (halx’s own|the held-out balanced accuracy).* (\w+) classifiers.*": (
            lambda score, classifier: (
                ("own" in score, classifier) == (linkage["weighted"], linkage["classifier"])
            )
        ),
        r"It orders the merges, and is not an accuracy\.": lambda: linkage["weighted"],
        r"Every cell was assigned to a leaf, and the tree was cut at cv-scores? (.*)\.": check_depths,
        r"The main depth, ([\d.]+) \((\d+) clusters\), was set by the analyst\.": check_main_depth,
        r"Cells were also gated with a variant .* threshold ([\d.]+)\), with one tree .* adapted .*": check_gating,
    }


@dataclass
class DescribedComparison:
    """The comparison that the current sentences describe."""

    name: str
    entry: dict
    samples: pd.DataFrame
    untested_strata: set


class ComparisonChecker:
    """Predicates for the sentences about each comparison of `study`, which must be called in the text's order.

    Subjects are counted from the user's sample sheet, and the tested strata are read from abundance.tsv.
    """

    def __init__(self, study):
        self.study = study
        self.sheet = pd.read_csv(study.directory / "samples.tsv", sep="\t").set_index("sample")
        self.pending = zip(
            study.read_table("design").comparison.unique(), study.config["comparison"], strict=True
        )
        self.current = None
        self.stated_tests = {"abundance_test": None, "state_test": None}

    def build_predicates(self):
        """Return a predicate on the groups of each sentence pattern."""
        return {
            r"In (\w+), (\w+) was compared with (\w+) \((.*)\)\.": self.check_groups_sentence,
            r"Populations were related to the time to an event, given as (\w+) \((.*)\)\.": (
                lambda column, sizes: (
                    self.check_next_comparison(column, sizes) and "time" in self.current.entry
                )
            ),
            r"Populations were related to (\w+), as a number \((.*)\)\.": (
                lambda column, sizes: (
                    self.check_next_comparison(column, sizes) and "time" not in self.current.entry
                )
            ),
            r"(\w+) had too few subjects, and was not tested\.": (
                lambda stratum: self.current.untested_strata == {stratum}
            ),
            r"This left out (\d+) samples \((.*)\)\.": self.check_excluded_samples,
            r"(Abundance|State) was tested as (.*)\.": self.check_test_description,
            r"The tests were the same\.": lambda: all(map(self.matches_design_table, self.stated_tests)),
            r"For the AUC, subjects were ranked within their batch\.": (
                lambda: self.current.samples.batch.nunique() > 1
            ),
            rf"The outcome was predicted by (.*); the whole procedure was repeated on {INTEGER} "
            r"permutations of the outcome\.": self.check_prediction,
        }

    def read_current_rows(self, table_name):
        """Return the current comparison's rows of the table `table_name`."""
        return self.study.read_table(table_name, f"comparison == '{self.current.name}'")

    def check_next_comparison(self, column, sizes):
        """Advance to the next comparison, and return whether it has this `column` and text of stratum `sizes`."""
        name, entry = next(self.pending)
        samples = self.sheet
        if "case" in entry:
            samples = samples[samples[column].isin([entry["case"], entry["control"]])]
        strata = dict(list(samples.groupby(entry["within"]))) if "within" in entry else {"all": samples}
        tests = self.study.read_table("abundance", f"comparison == '{name}' and status == 'tested'")
        tested_strata = set(tests.stratum)
        self.current = DescribedComparison(name, entry, samples, set(strata) - tested_strata)
        expected_sizes = [
            format_stratum_size(stratum, strata[stratum], entry) for stratum in sorted(tested_strata)
        ]
        return column == entry.get("column", entry.get("time")) and sizes == "; ".join(expected_sizes)

    def check_groups_sentence(self, column, case, control, sizes):
        """Return `check_next_comparison`, and whether that comparison has the levels `case` and `control`."""
        is_correct = self.check_next_comparison(column, sizes)
        return is_correct and (case, control) == (self.current.entry["case"], self.current.entry["control"])

    def check_excluded_samples(self, count, name_list):
        """Return whether the current comparison excludes exactly the `count` samples in `name_list`."""
        expected = set(self.sheet.index) - set(self.current.samples.index)
        return set(re.split(", | and ", name_list)) == expected and count == len(expected)

    def check_test_description(self, test_kind, description):
        """Store the `description` of `test_kind`, and return whether it fits the current comparison."""
        column = f"{test_kind.lower()}_test"
        self.stated_tests[column] = description
        return self.matches_design_table(column) and ("Cox" in description) == ("event" in self.current.entry)

    def matches_design_table(self, column):
        """Return whether the last stated test is in `column` of design.tsv for each tested stratum."""
        return set(self.read_current_rows("design")[column]) - {""} == {self.stated_tests[column]}

    def check_prediction(self, model, permutation_count):
        """Return whether the current comparison's only prediction has this `model` and `permutation_count`."""
        scores = self.read_current_rows("prediction_scores")
        return scores[["model", "permutations"]].to_numpy().tolist() == [[model, permutation_count]]


def format_stratum_size(stratum, samples, entry):
    """Return the expected text for the unpaired `samples` of `stratum`, under the config's `entry`."""
    text = f"{len(samples)} subjects"
    if "case" in entry:
        group_sizes = samples[entry["column"]].value_counts()
        text = f"{group_sizes[entry['case']]} and {group_sizes[entry['control']]} subjects, unpaired"
    if "event" in entry:
        text += f", {samples[entry['event']].sum()} events"
    if "batch" in samples:
        text += ", adjusted for batch"
    return text if stratum == "all" else f"{stratum}: {text}"


def build_inference_predicates(study):
    """Return a predicate on the groups of each sentence pattern that applies to all comparisons of `study`."""
    state_tests = study.read_table("state")
    auc_tests = study.read_table("auc", "status == 'tested'")

    def check_raised_p_values():
        """Return whether no p-value is below the one that its own interval implies at the 5% level."""
        significant_tests = state_tests[state_tests.p_value < 0.05]
        return not (significant_tests.ci_low * significant_tests.ci_high < 0).any()

    def check_cell_limits(max_cells, min_cells):
        """Return whether `max_cells` is 500 and summaries are missing exactly below `min_cells` cells."""
        path = study.results / "work" / "halx" / "profiles.npz"
        is_missing = np.isnan(read_array(path, "summaries")[:, :, 0, 0])
        return max_cells == 500 and (is_missing == (read_array(path, "counts") < min_cells)).all()

    def check_auc_interval(test_name):
        """Return whether the AUC table has 95% score intervals and only the test `test_name`."""
        # At a bound of the score interval, the estimate is 1.96 of Hanley and McNeil's standard errors away.
        distance = compute_min_interval_distance(auc_tests.query("0 < auc < 1"))
        return 1.85 < distance < 1.97 and set(auc_tests.test) == {test_name}

    def check_findings(fdr_percent):
        """Return whether all q-values are below `fdr_percent` and the counts of nested findings agree."""
        findings = study.read_table("findings")
        nested_count = len(study.read_table("nested_findings"))
        return (findings.q_value < fdr_percent / 100).all() and findings.nested.sum() == nested_count

    return {
        r"Subjects, not cells, were the replicates\.": (
            lambda: state_tests.subjects.max() <= len(study.read_table("events"))
        ),
        r"So that no result rested on one of them, each p-value .* was raised, .*": check_raised_p_values,
        r"A sample’s mean of a marker in a population was that of up to (\d+) cells, .* fewer than (\d+)\.": (
            check_cell_limits
        ),
        r"For two groups, a random forest .* on held-out subjects\.": lambda: auc_tests.auc.notna().any(),
        r"Each end of its 95% interval was the farther of Newcombe’s .* a separate test \((.*)\)\.": (
            check_auc_interval
        ),
        r"Findings were taken from all tests, .* rate of (\d+)% for each comparison .* counts once\.": check_findings,
    }


def compute_min_interval_distance(auc_tests):
    """Return the least distance from an AUC in `auc_tests` to a bound of its interval, in standard errors there."""
    other_subject_count = (auc_tests.cases + auc_tests.controls) / 2 - 1
    distances = []
    for bound in (auc_tests.ci_low, auc_tests.ci_high):
        inflation = 1 + other_subject_count * ((1 - bound) / (2 - bound) + bound / (1 + bound))
        variance = bound * (1 - bound) * inflation / (auc_tests.cases * auc_tests.controls)
        distances.append((bound - auc_tests.auc).abs() / np.sqrt(variance.clip(1e-12)))
    return np.min(distances)


def build_embedding_config(**settings):
    """Return a config section with the default embedding, overridden by `settings`."""
    return {"embedding": load_config([], {"name": "x", "simulation": {}})["embedding"] | settings}


@pytest.mark.parametrize(
    ("config", "expected_text", "absent_text"),
    [
        ({}, "All of these were embedded by UMAP", "favour rare"),
        (
            build_embedding_config(pca_components=30),
            "embedded from 4 principal components by",
            "30 principal",
        ),
        (build_embedding_config(method="tsne", perplexity=500), "openTSNE, perplexity 400)", "UMAP"),
        (
            build_embedding_config(method="umap-learn", neighbours=5000),
            "umap-learn, 1199 neighbours",
            "own implementation",
        ),
        ({"model": "old.npz"}, "was applied without retraining", "Density modes"),
    ],
)
def test_the_effective_settings_are_reported(make_synthetic_run, config, expected_text, absent_text):
    """The synthetic run embeds 1,200 cells of 4 markers."""
    text = read_methods_text(make_synthetic_run(config=config).write_report())
    assert expected_text in text
    assert absent_text not in text


def test_the_auc_is_reported_as_unadjusted_only_for_covariates_that_vary_within_a_batch(make_synthetic_run):
    run = make_synthetic_run()
    for age, row in enumerate(run.sheet):
        row["age"] = str(age)
    run.tables["design"]["adjusted_for"] = "batch, age"
    text = read_methods_text(run.write_report())
    assert "adjusted for batch and age)" in text
    assert "The AUC was not adjusted for age." in text


def test_transforms_are_listed_by_marker_unless_there_are_many_cofactors():
    cofactors = [5, 5, 150, 900, 460]
    panel = [Marker(f"M{index}", cofactor=cofactor) for index, cofactor in enumerate(cofactors)]
    assert describe_transforms(panel[:3]) == ["arcsinh with cofactor 5", "M2: arcsinh with cofactor 150"]
    assert describe_transforms([*panel, Marker("FSC", transform="none")]) == [
        "arcsinh with a cofactor for each marker, from 5 to 900",
        "FSC: not transformed",
    ]
