"""The user's settings of HAL-x. workflow/schemas/hal.schema.yaml describes each field."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from halx.errors import HalxError, format_suggestions

SCALING_METHODS = ("pooled", "per_marker")
EMBEDDING_METHODS = ("umap", "umap-learn", "tsne")
CLASSIFIER_NAMES = ("linear", "svm", "forest")

DEFAULT_SCALING = "pooled"
DEFAULT_DOWNSAMPLE_CELLS = 300_000
MAX_EMBEDDED_CELLS = 300_000  # the neighbour search allocates a table that is quadratic in this


def validate_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Raise a HalxError about the setting `name` unless `value` is one of `choices`."""
    if value not in choices:
        raise HalxError(
            f"{name} is {value!r}; use one of {', '.join(choices)}.{format_suggestions(str(value), choices)}"
        )


def validate_count(name: str, value: object, minimum: int) -> None:
    """Raise a HalxError about the setting `name` unless `value` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise HalxError(f"{name} is {value!r}; use a whole number of at least {minimum}.")


def validate_flags(**flags: object) -> None:
    """Raise a HalxError unless every value of `flags` is a boolean."""
    for name, value in flags.items():
        if value not in (True, False):
            raise HalxError(f"{name} is {value!r}; use true or false.")


@dataclass(frozen=True)
class EmbeddingSettings:
    """The keys of the config's `embedding` section, validated on construction."""

    method: str = "umap"
    cells: int = 25_000
    neighbours: int = 8
    epochs: int = 300
    perplexity: int = 30
    pca_components: int | None = None
    favour_rare: bool = True
    learn_metric: bool = True

    def __post_init__(self) -> None:
        validate_choice("The embedding method", self.method, EMBEDDING_METHODS)
        validate_count("The number of cells to embed", self.cells, 100)
        if self.cells > MAX_EMBEDDED_CELLS:
            raise HalxError(
                f"The number of cells to embed is {self.cells}; use at most {MAX_EMBEDDED_CELLS}."
            )
        validate_count("The number of neighbours", self.neighbours, 2)
        validate_count("The number of epochs", self.epochs, 20)
        validate_count("The perplexity", self.perplexity, 2)
        validate_flags(favour_rare=self.favour_rare, learn_metric=self.learn_metric)
        if self.pca_components is not None:
            validate_count("The number of principal components", self.pca_components, 1)


@dataclass(frozen=True)
class LinkageSettings:
    """The keys of the config's `linkage` section, validated on construction."""

    classifier: str = "linear"
    refine: bool = True
    weighted: bool = True
    min_cells: int = 5
    neighbours: int = 4
    bootstraps: int = 10
    cells_per_class: int = 500

    def __post_init__(self) -> None:
        validate_choice("The classifier", self.classifier, CLASSIFIER_NAMES)
        validate_flags(refine=self.refine, weighted=self.weighted)
        validate_count("The minimum number of cells in a leaf", self.min_cells, 5)
        validate_count("The number of neighbouring clusters", self.neighbours, 1)
        validate_count("The number of bootstraps", self.bootstraps, 1)
        validate_count("The number of cells per class", self.cells_per_class, 10)
