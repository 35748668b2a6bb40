"""Work out what a command needs to read, without opening the operator's own folders to it."""

import functools
import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.core.errors import SandboxError
from pipeline.sandbox.policy import outermost, under

# Of /etc, only what programs need and what holds no credential: not pip.conf, npmrc, gitconfig or ssl/private.
_ETC = """alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime timezone os-release debian_version mime.types fonts
    protocols services nsswitch.conf passwd group hosts locale.alias ssl/certs ssl/cert.pem ssl/openssl.cnf
    ca-certificates pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf pki/ca-trust crypto-policies"""
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"]
_RESOLVER = ["/etc/resolv.conf", "/etc/host.conf", "/etc/gai.conf"]
# A folder that holds one of these, and a `bin`, is one program's installation.
_MARKS = ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "include/node", "lib/jvm.cfg", "pkg/tool", "lib/ruby")
# What is taken of an installation that shares its folder with private files.
_PARTS = ("pyvenv.cfg", "bin/python*", "lib/python3*", "lib64/python3*", "lib/libpython*", "lib/node_modules")
_SHEBANG = re.compile(r"#!\s*(\S+)((?:[ \t]+(?:-\S+|\S+=\S*))*)[ \t]*(\S*)")


def trace(path: Path) -> Iterator[tuple[Path, str | None, Path]]:
    """Each symlink on the way along `path`: where it is, its target, and the whole path as it reads from there.

    The last item is the real path, with no target.
    """
    here, rest, hops = Path("/"), list(path.absolute().parts[1:]), 0
    while rest:
        part = rest.pop(0)
        step = here.parent if part == ".." else here / part
        if hops < 40 and os.path.islink(step):  # noqa: PTH114 - Path.is_symlink raises where a folder is closed to us
            hops += 1
            target = step.readlink()
            yield step, str(target), step.joinpath(*rest)
            here = Path("/") if target.is_absolute() else here
            rest[:0] = target.parts[target.is_absolute() :]
        else:
            here = step
    yield here, None, here


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


@functools.cache
def _system(network: bool) -> list[tuple[Path, str | None, Path]]:
    names = [*_SYSTEM, *(f"/etc/{name}" for name in _ETC.split()), *(_RESOLVER if network else ())]
    paths = [*map(Path, names), *Path("/etc").glob("java*"), *Path("/etc").glob("python3*")]
    return [step for path in paths if os.access(path, os.F_OK) for step in trace(path)]


@functools.cache
def _unshimmed(shim: Path, folder: Path) -> Path | None:
    """The program that a version manager (pyenv, asdf, rbenv) picks for the operator in `folder`."""
    root = shim.parent.parent
    manager = shutil.which(root.name.lstrip("."), path=f"{root}/bin:{os.environ.get('PATH', '')}")
    if not (manager := manager or shutil.which("pyenv", path=root / "libexec")):
        return shim
    found = subprocess.run([manager, "which", shim.name], cwd=folder, capture_output=True, text=True, check=False)
    return Path(found.stdout.strip()) if found.returncode == 0 else None


def _runnable(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


class RuntimePaths:
    """The readable paths of one launch, gathered step by step."""

    def __init__(
        self, private: Sequence[Path], writable: Sequence[Path], search: Sequence[Path], folder: Path, network: bool
    ) -> None:
        self.links: dict[Path, str] = {}
        self._paths: set[Path] = set()
        self._dependencies: list[Path] = []
        self._private, self._search, self._folder = private, list(search), folder
        self._searched: set[Path] = set()
        self._seen: set[Path] = set()
        self.writable = [self._follow(path) for path in writable]
        for path, target, _ in _system(network):
            if target:
                self.links[path] = target
            else:
                self._paths.add(path)

    @property
    def readable(self) -> list[Path]:
        """Nested paths are dropped, except those that reach back into a masked folder."""
        masks = self.masked
        inner = [outermost(path for path in self._paths if path != mask and under(path, [mask])) for mask in masks]
        paths = {*outermost(self._paths), *(path for paths in inner for path in paths)}
        return sorted(path for path in paths if not under(path, self.writable))

    @property
    def masked(self) -> list[Path]:
        hidden = {path for path in self._private if path not in self._paths and path not in self.writable}
        return sorted(path for path in hidden if under(path, self._paths) and path.is_dir())

    def search_path(self) -> list[Path]:
        """The search path, without the folders that are closed inside."""
        opened = [*self._paths, *self.writable]
        entries = [entry for entry in self._search if entry in self._searched or under(real(entry), opened)]
        for entry in entries:
            if not under(entry, self.writable):
                self._follow(entry)
        return entries

    def allow(self, path: Path) -> None:
        if os.access(path, os.F_OK):
            self._paths.add(self._follow(path))

    def depend(self, path: Path) -> None:
        """Allow a folder of installed dependencies, into which the tree's symlinks may lead."""
        self.allow(path)
        self._dependencies.append(real(path))

    def command(self, name: str) -> Path:
        """Find a program, and allow its installation."""
        found = self.writable[0] / name if "/" in name else self._which(name)
        if found is None or (Path(name).is_absolute() and not _runnable(found)):
            raise SandboxError(
                f"Cannot run `{name}`: no such program {'exists' if found else 'is on PATH'}. "
                "Install it, or give the full path of an executable file in `command`."
            )
        self.install(found)
        return found

    def install(self, program: Path) -> None:
        """Allow what `program` needs to run. A link or script that a sandboxed program could write grants nothing."""
        if program in self._seen or not _runnable(program):
            return
        self._seen.add(program)
        steps = list(trace(program))
        file = steps[-1][0]
        in_writable = [index for index, (path, _, _) in enumerate(steps) if under(path, self.writable)]
        if in_writable:
            steps = steps[in_writable[-1] + 1 :]
            if not steps:
                self._interpreter(file, trusted=False)
            # The tree chose the whole path up to its last part, so that part decides, not a folder on the way.
            steps = list(itertools.dropwhile(lambda step: step[0] != step[2], steps))
            if not steps or not under(steps[0][0], self._dependencies):
                return
        self.links.update({path: target for path, target, _ in steps if target})
        self._paths.add(file)
        for _, _, spelling in steps:
            self._allow_installation(real(spelling.parent))
        self._interpreter(file, trusted=True)

    def _allow_installation(self, folder: Path) -> None:
        """Allow the installation to which a program in `folder` belongs."""
        prefix = folder.parent
        if under(folder, self.writable):
            return
        if "node_modules" in folder.parts:
            modules = Path(*folder.parts[: folder.parts.index("node_modules") + 1])
            if not self._shared(modules):
                self._paths.add(modules)
            self.find("node")
        elif folder.name == "bin" and any(any(prefix.glob(mark)) for mark in _MARKS):
            if self._shared(prefix):
                for part in (part for pattern in _PARTS for part in prefix.glob(pattern)):
                    self.allow(part)
            else:
                self._paths.add(prefix)
            if (prefix / "pyvenv.cfg").exists():
                self._base_interpreter(prefix)
                if folder not in map(real, self._search):  # as if activated, so that its `python` is the one found
                    self._search.insert(0, folder)

    def _base_interpreter(self, venv: Path) -> None:
        self.install(venv / "bin/python")
        config = (venv / "pyvenv.cfg").read_text(errors="replace")
        if home := re.search(r"^home\s*=\s*(/.*?)\s*$", config, re.MULTILINE):  # a venv of copies has no link to it
            self.install(Path(home[1], "python3"))

    def _interpreter(self, file: Path, trusted: bool) -> None:
        if not os.access(file, os.R_OK):
            return
        with file.open("rb") as stream:
            line = _SHEBANG.match(os.fsdecode(stream.read(256)).replace("\0", " "))
        if not line:
            return
        interpreter, name = Path(line[1]), line[3]
        if interpreter.name == "env":
            if "/" not in name and (trusted or re.fullmatch(r"python[\d.]*|node", name)):
                self.find(name)
        elif trusted and interpreter.is_absolute():
            self.install(interpreter)

    def find(self, name: str) -> None:
        if found := self._which(name):
            self.install(found)

    def _which(self, name: str) -> Path | None:
        for index, entry in enumerate(self._search):
            found: Path | None = entry / name
            if not _runnable(entry / name):
                continue
            if entry.name == "shims" and not under(entry, self.writable):
                found = _unshimmed(entry / name, self._folder)
            if found:
                if found.parent not in self._search[: index + 1]:
                    self._search.insert(index, found.parent)
                self._searched.add(found.parent)
                return found
        return None

    def _shared(self, folder: Path) -> bool:
        return folder.name == ".local" or any(under(private, [folder]) for private in self._private)

    def _follow(self, path: Path) -> Path:
        *links, (end, _, _) = trace(path)
        self.links.update({link: target for link, target, _ in links if target})
        return end
