"""Edits to allowed files that would change how a patch is judged."""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from pipeline.core.file_kinds import is_code, is_test
from pipeline.core.policy import Policy, command_words
from pipeline.core.runner_config import changed_part, python_paths
from pipeline.core.shadows import Shadows
from pipeline.core.tampering import HiddenNames, Tampering
from pipeline.git.repo import Entry
from pipeline.programs.checkouts import Checkouts


class JudgeGuard:
    def __init__(self, checkouts: Checkouts, policy: Policy, base: str) -> None:
        self._checkouts, self._repo, self._policy, self._base = checkouts, checkouts.repo, policy, base
        self._settings = checkouts.launcher.settings

    def objections(self, texts: Mapping[str, str | None]) -> dict[str, str]:
        """`texts` holds each changed file, and None for one that is deleted."""
        before = {path: self._repo.text(self._files.get(path)) for path in texts}
        moved = {line.strip() for path, text in before.items() if not is_test(path) for line in text.split("\n")}
        found = {path: self._objection(path, before[path], text, moved) for path, text in texts.items()}
        return {path: why for path, why in found.items() if why}

    def _objection(self, path: str, before: str, after: str | None, moved: Collection[str]) -> str | None:
        if why := changed_part(path, before, after or "", command_words(self._settings)):
            return why
        if after is None:
            return None
        if path not in self._files and (why := self._new_file_objection(path)):
            return why
        return self._tampering.objection(path, before, after, moved)

    def _new_file_objection(self, path: str) -> str | None:
        folder, name = posixpath.split(path)
        if name == "__init__.py" and self._policy.adds(path) and self._repo.entry(self._base, folder):
            return "would change how the tests beside it are imported; do without it"
        return self._shadows.objection(path) if is_code(path) or path.endswith((".so", ".json")) else None

    @cached_property
    def _files(self) -> Mapping[str, Entry]:
        return self._checkouts.files(self._base)

    @cached_property
    def _tampering(self) -> Tampering:
        return Tampering(HiddenNames(self._files, self._policy.hidden.match), self._sources)

    def _sources(self) -> Iterator[str]:
        paths = (
            path for path in self._files if is_code(path) and not is_test(path) and not self._policy.objection(path)
        )
        return (self._repo.text(self._files[path]) for path in paths)

    @cached_property
    def _shadows(self) -> Shadows:
        programs = filter(None, (self._settings.evaluator, self._settings.tests))
        paths = [path for program in programs for path in program.env.get("PYTHONPATH", "").split(":")]
        configs = self._checkouts.runner_configs(self._base)
        paths += [folder for path, text in configs.items() for folder in python_paths(path, text)]
        return Shadows(self._files, self._policy.forbids, paths, set(self._installed_modules()))

    def _installed_modules(self) -> Iterator[str]:
        """In the venvs that `[setup]` made, and in the one that the evaluator's command names."""
        own = (Path(word).parent.parent for word in self._settings.evaluator.command[:1] if word.startswith("/"))
        for venv in (*self._checkouts.dependencies.links(self._base).values(), *own):
            for pattern in ("*.py", "*/__init__.py"):
                for file in venv.glob(f"lib/python*/site-packages/{pattern}"):
                    yield file.parent.name if file.stem == "__init__" else file.stem
