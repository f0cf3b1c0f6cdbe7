"""Digests of files' contents and of jobs' source code."""

import ast
import hashlib
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from halx.locations import PACKAGE_DIRECTORY

BLOCK_BYTES = 2**20
# A file that changed this recently could change again within one tick of a coarse file system's clock.
MIN_CACHED_AGE_NS = 2 * 10**9
# The code that starts a job cannot change its result.
UNTRACKED_MODULES = {"halx.pipeline.job"}
PROJECT_PACKAGES = ("halx", "workflow")
BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")


def compute_text_digest(text: str) -> str:
    """Return the first 128 bits of the SHA-256 of `text`, in hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def compute_file_digest(path: Path) -> str:
    """Return a digest of the file at `path`.

    It hashes each block's CRC, which detects accidental changes and is three times as fast as SHA-256 alone.
    """
    checksums = []
    buffer = memoryview(bytearray(min(BLOCK_BYTES, path.stat().st_size + 1)))
    with path.open("rb") as stream:
        while length := stream.readinto(buffer):
            checksums.append((length, zlib.crc32(buffer[:length])))
    return compute_text_digest(str(checksums))


def _is_never_executed(node: ast.AST) -> bool:
    """Return whether `node` is a docstring, another bare constant or an `if TYPE_CHECKING` block."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING")


def _analyse_module(path: Path) -> tuple[str, list[str]]:
    """Return a module's digest, without comments, docstrings and formatting, and the names that it imports."""
    imported_names: list[str] = []

    def iter_executed(statements: list[ast.AST]) -> Iterator[Any]:
        """Yield the executed nodes of `statements`, pruned recursively, and record their imports."""
        for node in statements:
            if isinstance(node, ast.Import):
                imported_names.extend(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported_names.append(str(node.module))
                imported_names.extend(f"{node.module}.{alias.name}" for alias in node.names)
            elif _is_never_executed(node):
                continue
            for field in BLOCK_FIELDS:
                if hasattr(node, field):
                    setattr(node, field, list(iter_executed(getattr(node, field))))
            yield node

    module = ast.parse(path.read_bytes())
    module.body = list(iter_executed(list(module.body)))
    return compute_text_digest(ast.unparse(module)), imported_names


@dataclass(frozen=True)
class SourceSummary:
    """The digest of a script with every project module that it imports, and the top-level packages imported."""

    digest: str
    packages: frozenset[str]


class DigestCache:
    """Digests by path, each valid while its file keeps its inode, size and timestamps.

    `stored_entries` are the `used_entries` of an earlier run.
    """

    def __init__(self, stored_entries: dict[str, list[Any]]) -> None:
        self._stored_entries = stored_entries
        self._modules: dict[Path, tuple[str, list[str]]] = {}
        self._module_paths: dict[str, list[Path]] = {}
        self.used_entries: dict[str, list[Any]] = {}

    def get_file_digest(self, path: Path) -> str:
        """Return the digest of the file's present contents, reading it only if it may have changed."""
        return self._get_or_compute(path, compute_file_digest)

    def summarise_source(self, script: Path) -> SourceSummary:
        """Summarise `script` and every module of the project that it imports, however indirectly."""
        digests, visited_names, pending = [], set(UNTRACKED_MODULES), [script]
        while pending:
            path = pending.pop()
            if path not in self._modules:
                self._modules[path] = self._get_or_compute(path, _analyse_module)
            digest, imported_names = self._modules[path]
            digests.append(digest)
            if "pkgutil" in imported_names:  # a registry, which imports every module of its package
                package = ".".join(path.parent.relative_to(PACKAGE_DIRECTORY.parent).parts)
                siblings = [f"{package}.{sibling.stem}" for sibling in path.parent.glob("[!_]*.py")]
                imported_names = [*imported_names, *siblings]
            for name in set(imported_names) - visited_names:
                visited_names.add(name)
                pending += self._find_module_paths(name)
        packages = frozenset(name.partition(".")[0] for name in visited_names)
        return SourceSummary(compute_text_digest("".join(sorted(digests))), packages)

    def _find_module_paths(self, name: str) -> list[Path]:
        """Return the source files of the module `name`; the list is empty outside `PROJECT_PACKAGES`."""
        if not name.startswith(PROJECT_PACKAGES):
            return []
        if name not in self._module_paths:
            stem = PACKAGE_DIRECTORY.parent.joinpath(*name.split("."))
            candidates = stem.with_suffix(".py"), stem / "__init__.py"
            self._module_paths[name] = [path for path in candidates if path.is_file()]
        return self._module_paths[name]

    def _get_or_compute[T](self, path: Path, compute: Callable[[Path], T]) -> T:
        """Return the cached value for `path` if its stat signature is unchanged, else `compute(path)`."""
        status = path.stat()
        # Renaming a file, or setting its modification time back, changes its ctime.
        signature = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        is_cacheable = time.time_ns() - status.st_ctime_ns > MIN_CACHED_AGE_NS
        entry = self.used_entries.get(str(path)) or self._stored_entries.get(str(path))
        value: T = entry[1] if entry and entry[0] == signature else compute(path)
        if is_cacheable:
            self.used_entries[str(path)] = [signature, value]
        return value
