"""The one value that every backend enforces."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SandboxPolicy:
    """Paths hold no symlinks, and are the same inside as outside. Where they nest, the innermost decides."""

    argv: Sequence[str]
    env: Mapping[str, str]
    tree: Path  # the working directory
    private: Path  # a folder that lasts for this launch, for the backend's own files
    writable: Sequence[Path]
    read_only: Sequence[Path]  # inside `tree`, none inside another; the last part of each may be a symlink
    readable: Sequence[Path]
    masked: Sequence[Path]  # private folders that lie under a readable one
    links: Mapping[Path, str]  # symlinks on the way to these paths, with their targets
    network: bool
    ports: Sequence[int]  # the gateways, on loopback

    @property
    def pinned(self) -> list[Path]:
        """The folders that must keep their names, since moving one would move a read-only path out of the way."""
        depth = len(self.tree.parts)
        parents = {path.parts[:end] for path in self.read_only for end in range(depth + 1, len(path.parts))}
        return [Path(*parts) for parts in sorted(parents)]


def under(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is one of `folders` or lies inside one."""
    parts = path.parts
    return any(parts[: len(folder.parts)] == folder.parts for folder in folders)


def outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths, key=lambda path: path.parts):
        if not under(path, kept[-1:]):
            kept.append(path)
    return kept
