"""HAL-x's clusters, which every cohort has."""

from halx.populations.source_files import CLUSTER_METHOD, SourceFiles
from halx.populations.sources.registry import (
    PopulationSource,
    PredictionRequest,
    SourceDefinition,
    register_source,
)

HALX_SOURCE = PopulationSource(CLUSTER_METHOD, title="HAL-x", noun="cluster", prefix="", kind="cluster")


def predict_clusters(request: PredictionRequest, files: SourceFiles) -> bool:
    """Write the `files` of the `request`'s cells, and its tree.tsv, counts.tsv and clusters.tsv. Return True."""
    from halx.populations.counts import write_cluster_counts
    from halx.populations.depths import read_saved_naming, write_tree_cuts
    from halx.populations.labelling.hal import predict_shard
    from halx.populations.store import write_leaf_counts

    directory = request.output_directory
    naming = read_saved_naming(request.naming, request.model, request.depths)
    write_tree_cuts(request.model, naming, files.populations, directory / "tree.tsv")
    predict_shard(request.cells, request.model, files.labels)
    write_leaf_counts(files.labels, files.leaf_counts)
    write_cluster_counts(request.model, files, directory / "counts.tsv", directory / "clusters.tsv")
    return True


register_source(
    SourceDefinition(
        HALX_SOURCE,
        sort_key=20,
        is_enabled=lambda cohort: True,
        uses_collect_rule=True,
        predict=predict_clusters,
    )
)
