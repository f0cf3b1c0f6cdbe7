"""FlowJo workspaces and Gating-ML documents for tests, and the gates that halx finds in them."""

import numpy as np

from halx.preprocessing.gates.gate_file import read_gate_file
from halx.preprocessing.gates.membership import SampleGates
from halx.preprocessing.gates.verification import verify_gates
from tests.fcs_files import write_fcs

STANDARD = "http://www.isac-net.org/std/Gating-ML/v2.0"
NAMESPACES = (
    f'xmlns:g="{STANDARD}/gating" xmlns:t="{STANDARD}/transformations" xmlns:d="{STANDARD}/datatypes"'
)
LINEAR = 'linear t:minRange="0" t:maxRange="1024" gain="1"'
BIEX = 'biex t:length="256" t:maxRange="262144" t:neg="0" t:width="-10" t:pos="4.42"'


def write_columns(path, columns, keywords=None):
    """Write `columns`, keyed by channel name, and `keywords` to the FCS file `path`."""
    path.parent.mkdir(exist_ok=True)
    return write_fcs(path, np.column_stack(list(columns.values())), None, list(columns), keywords=keywords)


def format_dimension(channel, lower=None, upper=None, attributes=""):
    """Return the XML of a dimension on `channel`, with optional bounds `lower` and `upper`."""
    bounds = "".join(
        f' g:{name}="{value}"' for name, value in (("min", lower), ("max", upper)) if value is not None
    )
    return f'<g:dimension{bounds} {attributes}><d:fcs-dimension d:name="{channel}"/></g:dimension>'


def format_range(channel, lower=None, upper=None, attributes="", dimension_attributes="", info=""):
    """Return the XML of a one-dimensional rectangle gate on `channel` from `lower` to `upper`."""
    dimension = format_dimension(channel, lower, upper, dimension_attributes)
    return f"<g:RectangleGate {attributes}>{info}{dimension}</g:RectangleGate>"


def format_vertices(vertices):
    """Return the XML of `vertices`, a sequence of (x, y) pairs."""
    return "".join(
        f'<g:vertex><g:coordinate d:value="{x}"/><g:coordinate d:value="{y}"/></g:vertex>'
        for x, y in vertices
    )


def format_polygon(channels, vertices, attributes=""):
    """Return the XML of a polygon gate on `channels` with `vertices` and `attributes`."""
    dimensions = "".join(map(format_dimension, channels))
    return f"<g:PolygonGate {attributes}>{dimensions}{format_vertices(vertices)}</g:PolygonGate>"


def format_population(name, shape, children="", count=-1):
    """Return the XML of the FlowJo population `name` with its `shape`, `children` and stored `count`."""
    return (
        f'<Population name="{name}" count="{count}"><Gate>{shape}</Gate>'
        f"<Subpopulations>{children}</Subpopulations></Population>"
    )


def format_boolean_node(kind, name, *references):
    """Return the XML of the FlowJo Boolean node `name`, with the tag `kind` and operands `references`."""
    dependents = "".join(f'<Dependent name="{reference}"/>' for reference in references)
    return f'<{kind} name="{name}"><Dependents>{dependents}</Dependents></{kind}>'


def format_spillover(dyes, detectors, rows, attributes=""):
    """Return the XML of a FlowJo spillover matrix whose `rows` have the shape (`dyes`, `detectors`)."""
    body = "".join(
        f'<t:spillover d:parameter="{dye}">'
        + "".join(
            f'<t:coefficient d:parameter="{name}" t:value="{value}"/>'
            for name, value in zip(detectors, row, strict=True)
        )
        + "</t:spillover>"
        for dye, row in zip(dyes, rows, strict=True)
    )
    return (
        f'<t:spilloverMatrix prefix="Comp-" suffix="" name="Edited" {attributes}>{body}</t:spilloverMatrix>'
    )


def format_sample(populations, scales=None, uri="a.fcs", keywords=None, extra="", name="sample"):
    """Return the XML of the FlowJo sample `name` for the file `uri`, with `populations` and `scales`."""
    transforms = "".join(
        f'<t:{scale}><d:parameter d:name="{channel}"/></t:{scale.split()[0]}>'
        for channel, scale in (scales or {}).items()
    )
    listing = "".join(f'<Keyword name="{key}" value="{value}"/>' for key, value in (keywords or {}).items())
    return (
        f'<Sample><DataSet uri="file:/lab/{uri}"/>{extra}<Transformations>{transforms}</Transformations>'
        f'<Keywords>{listing}</Keywords><SampleNode name="{name}">'
        f"<Subpopulations>{populations}</Subpopulations></SampleNode></Sample>"
    )


def write_workspace(directory, *samples):
    """Write a FlowJo workspace of the XML `samples` in `directory`, and return its path."""
    path = directory / "lab.wsp"
    path.write_text(f"<Workspace {NAMESPACES}><SampleList>{''.join(samples)}</SampleList></Workspace>")
    return path


def write_gating_ml(directory, *elements):
    """Write a Gating-ML document of the XML `elements` in `directory`, and return its path."""
    path = directory / "lab.xml"
    path.write_text(f"<g:Gating-ML {NAMESPACES}>{''.join(elements)}</g:Gating-ML>")
    return path


def apply_gates(source, file, other_files=()):
    """Return, by gate name, the indices of the events of `file` in it; or the reason that it is unresolved."""
    files = {str(path): path for path in (file, *other_files)}
    gate_file = verify_gates(read_gate_file(source, files), files)
    gates = SampleGates(gate_file, str(file), file)
    return {
        name: gates.strategy.get_unresolved_reason(path)
        or np.flatnonzero(gates.compute_members(name)).tolist()
        for path, name in gate_file.names.items()
    }
