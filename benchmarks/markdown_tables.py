"""Print a benchmark's results as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence


def print_table(title: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print `title`, `header` and each of `rows` as soon as it is computed. Floats get three decimals."""
    separator = "---|" * len(header)
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{separator}", flush=True)
    for row in rows:
        entries = [f"{value:.3f}" if isinstance(value, float) else str(value) for value in row]
        print(f"| {' | '.join(entries)} |", flush=True)


def print_records(title: str, records: Sequence[Mapping[str, object]]) -> None:
    """Print `records` as a table whose header is the first record's keys."""
    print_table(title, list(records[0]), (record.values() for record in records))
