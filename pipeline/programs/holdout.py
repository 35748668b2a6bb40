"""Can an agent read the cases that are held out? `focus doctor` and every turn ask."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from pipeline.core.errors import ProgramError
from pipeline.core.file_kinds import is_code, is_data
from pipeline.core.manifest import CaseManifest
from pipeline.core.name_index import NameIndex
from pipeline.core.settings import AgentSettings
from pipeline.core.whereabouts import CaseFinder, Whereabouts, case_file
from pipeline.programs.checkouts import Checkouts
from pipeline.sandbox.job import Checkout, Job

MAX_TRIED = 200  # hidden files that an agent's sandbox is asked to open
_READ = 'for file; do if (: < "$file") 2>/dev/null; then echo "$file"; fi; done'


def without_model(agent: AgentSettings, *command: str) -> AgentSettings:
    return agent.model_copy(update={"command": command, "gateways": (), "network": False, "timeout_seconds": 120})


class Holdout:
    """The holdout cases of one base."""

    def __init__(
        self, checkouts: Checkouts, base: str, cases: Collection[str], held: Sequence[str], scorer: Collection[str]
    ) -> None:
        self._checkouts, self._repo, self._base = checkouts, checkouts.repo, base
        self._cases, self._held, self._scorer = cases, held, scorer

    @classmethod
    def of(cls, checkouts: Checkouts, base: str, manifest: CaseManifest) -> "Holdout":
        return cls(checkouts, base, manifest.cases, manifest.holdout, manifest.scorer)

    @cached_property
    def withheld(self) -> list[str]:
        """Test files that hold only holdout cases, and that no other file of the judge uses. No agent gets them."""
        held = set(self._held)
        files = set(map(case_file, held)) - {case_file(case) for case in self._cases if case not in held}
        files = {path for path in files.intersection(self._scorer) if not self._checkouts.workspace.hidden.match(path)}
        others = "\n".join(self._text(self._base, path) for path in self._scorer if files and path not in files)
        return sorted(path for path in files if PurePosixPath(path).stem not in others)

    def is_hidden_from(self, agent: AgentSettings, checkout: Checkout, start: str) -> bool:
        """Whether it is shown that the agent can read no holdout case, in this `checkout` of `start` or elsewhere."""
        if not self._held or not self._hidden or self.could_fetch(agent):
            return False
        return not any(self.whereabouts(start)) and not self.copies_open_to(agent, checkout)

    def could_fetch(self, agent: AgentSettings) -> bool:
        """The forge has every file."""
        return agent.network and self._checkouts.launcher.settings.forge.kind != "local"

    def whereabouts(self, start: str) -> Whereabouts:
        """`start` is the base, or work that rests on it."""
        files = self._repo.files(start)
        texts = ((path, self._repo.text(entry)) for path, entry in files.items())
        found = CaseFinder(self._held, files, self._hidden).whereabouts(texts)
        return found._replace(readable=sorted({*found.readable, *self._data_left_open()}))

    def copies_open_to(self, agent: AgentSettings, checkout: Checkout) -> list[str]:
        """Hidden files that the agent's sandbox lets it open: in `checkout`, the operator's, or what `[setup]` made."""
        launcher, hidden = self._checkouts.launcher, sorted(self._hidden)
        sample = hidden[:: len(hidden) // MAX_TRIED + 1]
        folders = (checkout.tree, launcher.settings.file.parent, *map(launcher.settings.path, agent.read))
        copies = [str(folder / path) for folder in folders for path in sample]
        opened = list(self._installed_copies())
        with launcher.scratch() as scratch:
            program = without_model(agent, "/bin/sh", "-c", _READ, "sh", *copies)
            ended = launcher.run(program, Job(checkout, scratch, on_line=opened.append))
        if not ended.ok:
            raise ProgramError(f"A trial of the agent's sandbox {ended.ending}. Check the agent's `env`.", ended.log)
        return opened

    @cached_property
    def _hidden(self) -> set[str]:
        return {*filter(self._checkouts.workspace.hidden.match, self._checkouts.files(self._base)), *self.withheld}

    def _text(self, sha: str, path: str) -> str:
        return self._repo.text(self._repo.entry(sha, path))

    def _data_left_open(self) -> list[str]:
        """Data that hidden code names and no other code does. It may hold the cases without their ids."""
        files = self._checkouts.files(self._base)
        data = {path: posixpath.basename(path) for path in files if is_data(path) and path not in self._hidden}
        index = NameIndex(data.values())

        def named_in(paths: Iterable[str]) -> set[str]:
            texts = (self._repo.text(files[path]) for path in paths if is_code(path))
            return {name for text in texts for name, _ in index.find(text)}

        if names := named_in(self._hidden):
            names -= named_in(files.keys() - self._hidden)
        return [path for path, name in data.items() if name in names]

    def _installed_copies(self) -> Iterator[str]:
        """`[setup]` runs without the files under `hidden`, but with those that are only withheld."""
        files = self._checkouts.files(self._base)
        contents = {posixpath.basename(path): self._repo.data(files[path]) for path in self.withheld}
        for folder, _, names in os.walk(self._checkouts.dependencies.files_folder(self._base)) if contents else ():
            for name in contents.keys() & names:
                if (copy := Path(folder, name)).is_file() and copy.read_bytes() == contents[name]:
                    yield str(copy)
