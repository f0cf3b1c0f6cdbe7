"""A small synthetic results directory with known contents, for tests of the figures and the report."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from halx.cohort.config import load_config
from halx.cohort.panel import Marker
from halx.hal.model_file import write_model
from halx.hal.tree import MergeTree
from halx.io.archive import write_archive
from halx.io.table_columns import get_table_columns
from halx.io.tables import write_table
from halx.plotting.data.embedding_sample import EmbeddingSample
from halx.populations.curation import apply_curation
from halx.populations.depths import ClusterNaming
from halx.populations.model import Population, Populations
from halx.populations.source_files import ProfiledSourceFiles, SourceFiles
from halx.populations.sources.hal import HALX_SOURCE
from halx.populations.store import write_populations
from halx.preprocessing.gate_subsamples import GatePlot, write_gate_plots
from halx.preprocessing.preparation import Preparation
from halx.report.page import write_report
from halx.statistics.population_statistics import expand_to_depths

WORK_FILE_NAMES = ("atlas", "events", "naming", "model", "clustering", "leaf_counts", "densities", "drawings")
DEPTHS = {"cv_scores": [0.7, 0.9], "clusters": []}
EMPTY_TABLE_NAMES = (
    "nested_findings",
    "survival_curves",
    "predictions",
    "prediction_scores",
    "prediction_features",
    "prediction_roc",
)
MARKER_COUNT = 4
PLANTED_LEAVES = (2,)
NULL_AUC_RESULT = (0.5, 0.3, 0.9, "no")


@dataclass
class SyntheticRun:
    """Leaf k is a Gaussian at x = k, brightest in marker k, with k + 1 hundred cells in every sample.

    The tree merges leaves 0 and 1, then adds one leaf at a time. In cases, leaf 2 has marker 0 raised by 1.
    """

    directory: Path
    sample_count: int = 8
    leaf_count: int = 4
    groups: tuple = ("healthy", "lupus")
    has_comparison: bool = True
    planted: tuple = (0.95, 0.8, 0.001, "yes")  # the auc, ci_low, q_value and finding of leaf 2
    curation: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    suffix: str = ""  # appended to every user-defined name

    def __post_init__(self):
        self.markers = [f"M{index}{self.suffix}" for index in range(MARKER_COUNT)]
        self.levels = [group + self.suffix for group in self.groups]
        self.samples = [f"s{index:04}{self.suffix}" for index in range(self.sample_count)]
        self.sheet = [{"sample": sample} for sample in self.samples]
        if self.groups:
            for index, row in enumerate(self.sheet):
                row |= {"group": self.levels[index % 2], "batch": f"b{index // 2 % 2}{self.suffix}"}
        self.comparison = None
        if self.has_comparison:
            self.comparison = {"column": "group", "control": self.levels[0], "case": self.levels[1]}
        self.counts = [100 * (leaf + 1) for leaf in range(self.leaf_count)]
        self._build_clustering()

        self.paths = {name: self.directory / name for name in WORK_FILE_NAMES}
        self.profiles = self.directory / "profiles.npz"
        source = SourceFiles(
            "halx", self.directory / "labels", self.paths["clustering"], self.paths["leaf_counts"]
        )
        self.source_files = ProfiledSourceFiles(source, self.profiles)
        self._write_cell_files()
        self._write_clustering_files()
        self._write_profiles()
        self.tables = self._build_quality_tables()
        if self.has_comparison:
            self.tables |= self._build_comparison_tables()

    def _build_clustering(self):
        """Set the `tree`, its `nodes`, and the `clustering` at two depths, with `curation` applied."""
        merge_count = self.leaf_count - 1
        merges = [(self.leaf_count + step - 1 if step else 0, step + 1) for step in range(merge_count)]
        self.tree = MergeTree.from_merges(merges, np.linspace(0.65, 0.95, merge_count))
        self.nodes = [
            Population(node, f"kind {node}{self.suffix}", tuple(sorted(leaves)))
            for node, leaves in enumerate(self.tree.leaves)
        ]
        depths = {}
        for cv_score in (0.9, 0.7):
            node_ids = np.unique(self.tree.cut_at_score(cv_score))
            depths[str(cv_score)] = tuple(self.nodes[node_id] for node_id in node_ids)
        clustering = Populations(self.leaf_count, depths, "0.7")
        if self.curation:
            clustering = apply_curation(clustering, self.nodes, self.curation)
        parents = [None if parent < 0 else parent for parent in self.tree.parent.tolist()]
        branches = tuple(
            replace(node, parent=parent) for node, parent in zip(self.nodes, parents, strict=True)
        )
        self.clustering = replace(clustering, branches=branches)

    def _write_cell_files(self):
        """Write the files that come from simulated cells: the embedding, events, histograms and pre-gate plots."""
        rng = np.random.default_rng(0)
        cell_count = 300 * self.leaf_count
        leaves = np.arange(cell_count) % self.leaf_count
        sample_indices = rng.integers(self.sample_count, size=cell_count)
        noise = rng.normal(0, 0.1, (cell_count, MARKER_COUNT)).astype(np.float32)
        cells = noise + 4 * np.eye(MARKER_COUNT, dtype=np.float32)[leaves % MARKER_COUNT]
        coordinates = np.column_stack([leaves, np.zeros(cell_count)]) + rng.normal(0, 0.05, (cell_count, 2))
        embedding = {"rows": np.arange(cell_count), "coordinates": coordinates}
        merged_clusters = [
            cluster for cluster in self.clustering.list_distinct() if cluster.id >= len(self.nodes)
        ]
        embedding_sample = EmbeddingSample.from_cells(
            cells, leaves, sample_indices, embedding, self.markers, self.nodes + merged_clusters
        )
        embedding_sample.save(self.paths["atlas"])

        order = np.argsort(sample_indices, kind="stable")
        event_metadata = {
            "markers": self.markers,
            "methods": ["halx"],
            "pregates": [],
            "compensated": 0,
            "sizes": np.bincount(sample_indices, minlength=self.sample_count).tolist(),
        }
        event_arrays = {
            "limits": np.array([[-2, 6]] * MARKER_COUNT),
            "levels": 32 * (cells[order].T + 2),
            "leaves": leaves[None, order],
        }
        write_archive(self.paths["events"], event_metadata, event_arrays)

        densities = {
            "limits": np.array([[0] * MARKER_COUNT, [5] * MARKER_COUNT]),
            "shares": rng.random((self.sample_count, MARKER_COUNT, 48)),
        }
        write_archive(self.paths["densities"], {"markers": self.markers}, densities)
        plot = GatePlot.from_projection(
            {self.markers[0]: cells[:, 0], "y": cells[:, 1]}, leaves > 0, leaves >= 0
        )
        write_gate_plots(
            self.paths["drawings"], [f"dead{self.suffix}"], {sample: [plot] for sample in self.samples}
        )

    def _write_clustering_files(self):
        """Write the model, the clusters' names, the populations and the leaf counts."""
        naming = ClusterNaming(
            "m0000000000", [node.name for node in self.nodes], [*self.curation.items()], DEPTHS
        )
        self.paths["naming"].write_text(json.dumps(naming._asdict()))
        tree = {"children": self.tree.children, "score": self.tree.score}
        write_model(
            self.paths["model"], {"fingerprint": "0" * 16, "cv_score": 0.7, "extra": {}}, {"tree": tree}
        )
        write_populations(self.paths["clustering"], self.clustering)
        write_archive(self.paths["leaf_counts"], {"counts": dict.fromkeys(self.samples, self.counts)}, {})

    def _write_profiles(self):
        """Write profiles of five cells per sample and cluster, which are 0 except for the planted shift."""
        clusters = self.clustering.list_distinct()
        is_planted = [cluster.leaves == PLANTED_LEAVES for cluster in clusters]
        summaries = np.zeros((self.sample_count, len(clusters), 4, MARKER_COUNT), np.float32)
        summaries[1::2, is_planted, 0, 0] = 1
        means = summaries[:, :, 0]
        sizes = np.full((self.sample_count, len(clusters)), 5)
        forest_cells = np.repeat(means.transpose(1, 0, 2).reshape(-1, MARKER_COUNT), 5, axis=0)
        arrays = {
            "counts": sizes,
            "totals": sizes[:, 0],
            "summaries": summaries,
            "variances": means,
            "cells": forest_cells,
            "members": np.arange(len(forest_cells)),
            "sizes": sizes,
        }
        write_archive(self.profiles, {"markers": self.markers, "method": "halx"}, arrays)

    def _build_quality_tables(self):
        """Return the tables that every run has, by name. The pre-gate removes 10 k events from sample k."""
        cell_count = sum(self.counts)
        removed_counts = 10 * np.arange(self.sample_count)
        samples = pd.DataFrame({"sample": self.samples})
        return {
            "tree": {"name": [node.name for node in self.nodes]},
            "events": samples.assign(
                events=cell_count + removed_counts, cells=cell_count, outlier_share=0.01
            ),
            "sample_quality": samples.assign(
                cells=cell_count, flagged="no", reason="", x=removed_counts / 1e3, y=0.0
            ),
            "doubts": pd.DataFrame(columns=get_table_columns("doubts")),
            "pregates": samples.assign(gate=f"dead{self.suffix}", removed=removed_counts),
        }

    def _build_auc_table(self, design_columns):
        """Return the AUC tests at every depth, with the planted cluster first and the constant `design_columns`."""
        clusters = sorted(
            self.clustering.list_distinct(), key=lambda cluster: cluster.leaves != PLANTED_LEAVES
        )
        rows = [
            (
                cluster.id,
                cluster.name,
                *(self.planted if cluster.leaves == PLANTED_LEAVES else NULL_AUC_RESULT),
            )
            for cluster in clusters
        ]
        tests = pd.DataFrame(rows, columns=["cluster", "name", "auc", "ci_low", "q_value", "finding"])
        tests = tests.assign(
            method="halx",
            ci_high=1.0,
            cell_auc=0.6,
            test="a test",
            p_value=tests.q_value / 10,
            status=np.where(tests.auc.isna(), "untested", "tested"),
            **design_columns,
        )
        return expand_to_depths(tests, {"halx": self.clustering})

    def _build_comparison_tables(self):
        """Return the tables of a two-group comparison, by name."""
        control, case = self.levels
        comparison_name = f"group: {case} v {control}"
        design_columns = {
            "comparison": comparison_name,
            "stratum": "all",
            "cases": self.sample_count // 2,
            "controls": self.sample_count // 2,
            "subjects": self.sample_count,
        }
        design = design_columns | {
            "design": "unpaired",
            "samples": self.sample_count,
            "adjusted_for": "batch",
            "kind": "groups",
            "column": "group",
            "case": case,
            "control": control,
            "subject_column": "subject",
            "abundance_effect": "log2 fold change",
            "state_effect": "difference",
            "abundance_test": "a test of shares",
            "state_test": "a test of means",
        }
        tests = self._build_auc_table(design_columns)
        effects = tests.assign(effect=0.9, case_mean=0.2, control_mean=0.1)
        findings = tests[tests.finding == "yes"].drop_duplicates("cluster")
        tables = dict.fromkeys(EMPTY_TABLE_NAMES, pd.DataFrame()) | {
            "auc": tests,
            "drivers": tests.assign(marker=self.markers[0], direction="up", supported="yes"),
            "abundance": effects,
            "state": effects.assign(marker=self.markers[0], mix="no"),
            "design": pd.DataFrame([design]),
            "design_samples": pd.DataFrame(self.sheet).assign(
                comparison=comparison_name, stratum="all", subject=self.samples
            ),
            "findings": findings.assign(
                kind="auc", population=findings.name, effect=findings.auc, rank=1, nested=0
            ),
        }
        tables = {name: table.reindex(columns=get_table_columns(name)) for name, table in tables.items()}
        tables["batches"] = tests.assign(
            batch=f"b1{self.suffix}", share=0.9, flagged=np.where(tests.cluster == 3, "yes", "no")
        )
        return tables

    def write_table(self, name):
        """Write the entry `name` of `tables` as a TSV file, and return its path."""
        path = self.directory / f"{name}.tsv"
        write_table(path, self.tables[name])
        return path

    def write_report(self):
        """Write the report of the current `tables`, and return its path."""
        config = load_config([], {"name": "study", "simulation": {}}) | self.config
        if self.has_comparison:
            config["comparison"] = self.comparison
        page = self.directory / "report.html"
        write_report(
            embedding_sample=self.paths["atlas"],
            events=self.paths["events"],
            model=self.paths["model"],
            naming=self.paths["naming"],
            densities=self.paths["densities"],
            pregate_plots=[self.paths["drawings"]],
            table_paths={name: self.write_table(name) for name in self.tables},
            sources=[HALX_SOURCE],
            source_files=[self.source_files.source],
            profiled_sources=[self.source_files] if self.has_comparison else [],
            sheet=self.sheet,
            preparation=Preparation(tuple(map(Marker, self.markers))),
            config=config,
            simulated=True,
            versions={"halx": "0.1.0"},
            page=page,
        )
        return page
