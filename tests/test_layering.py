"""The package's imports, including lazy and type-only ones, point down the layers and form no cycle."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import halx

# From the top layer to the bottom one. A module may import from its own layer and from those below it.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"pipeline"},
    {"report"},
    {"plotting"},
    {"quality"},
    {"statistics"},
    {"populations"},
    {"hal", "cytometree", "cell_types", "sorting"},
    {"preprocessing"},
    {"cohort"},
    {"io"},
    {"numerics"},
    {"errors", "locations"},
]
LAYER_INDEX = {name: index for index, names in enumerate(LAYERS) for name in names}
# `halx/__init__.py` re-exports the public API, so it is above every layer.
PUBLIC_API = ()


def list_imported_names(source, package):
    """Return each dotted name that `source`, a module of `package`, imports from halx, as a tuple below `halx`."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = ["halx", *package][: len(package) + 2 - node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            names += [[*base, *module, alias.name] for alias in node.names]
    return [tuple(name[1:]) for name in names if name[0] == "halx" and name[1:] != ["__version__"]]


def build_import_graph(root):
    """Map each module under `root` to the modules that it imports. A module is the tuple of its name's parts."""
    paths = {}
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] != "_workflow":
            paths[parts[:-1] if path.stem == "__init__" else parts] = path
    graph = {}
    for module, path in paths.items():
        names = list_imported_names(path.read_text(encoding="utf-8"), path.parent.relative_to(root).parts)
        graph[module] = {name if name in paths else name[:-1] for name in names}
    return graph


def find_upward_imports(graph):
    """Describe each import in `graph` of a higher layer or of the public API."""
    return [
        f"{'.'.join(module)} imports {'.'.join(['halx', *imported])}"
        for module, imports in graph.items()
        if module != PUBLIC_API
        for imported in imports
        if imported == PUBLIC_API or LAYER_INDEX[imported[0]] < LAYER_INDEX[module[0]]
    ]


def find_cycle(graph):
    """Return one cycle between modules, or between the modules and subpackages of one package, or an empty list."""
    edges = defaultdict(set)
    for module, imports in graph.items():
        for imported in imports:
            edges[module].add(imported)
            for depth in range(1, min(len(module), len(imported)) + 1):
                if module[:depth] != imported[:depth]:
                    edges[module[:depth]].add(imported[:depth])
                    break
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        return [".".join(module) for module in reversed(error.args[1])]
    return []


def write_modules(root, sources):
    """Write `sources`, keyed by relative path, under `root`."""
    for name, source in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(source)


@pytest.fixture(scope="module")
def import_graph():
    """The import graph of the `halx` package."""
    return build_import_graph(Path(halx.__file__).parent)


def test_every_module_belongs_to_a_layer(import_graph):
    assert {module[0] for module in import_graph if module != PUBLIC_API} <= set(LAYER_INDEX)


def test_no_import_points_to_a_higher_layer(import_graph):
    assert find_upward_imports(import_graph) == []


def test_imports_form_no_cycle(import_graph):
    assert find_cycle(import_graph) == []


def test_a_lazy_upward_import_is_detected(tmp_path):
    write_modules(tmp_path, {"io/a.py": "def load():\n    from ..cli import b", "cli/b.py": ""})
    assert find_upward_imports(build_import_graph(tmp_path)) == ["io.a imports halx.cli.b"]


def test_a_cycle_between_packages_is_detected_without_a_cycle_between_modules(tmp_path):
    sources = {
        "hal/a.py": "import halx.sorting.b",
        "sorting/b.py": "from halx.hal.c import x",
        "hal/c.py": "",
    }
    write_modules(tmp_path, sources)
    assert set(find_cycle(build_import_graph(tmp_path))) == {"hal", "sorting"}


def test_no_test_imports_a_benchmark():
    imports = []
    for path in Path(__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imports += [(path, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                imports.append((path, node.module))
    assert imports
    assert [(path, module) for path, module in imports if module.split(".")[0] == "benchmarks"] == []
