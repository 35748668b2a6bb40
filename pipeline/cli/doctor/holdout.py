"""Can an agent read the cases that are held out?"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from pipeline.cli.base_inspector import BaseInspector
from pipeline.cli.doctor.programs import without_model
from pipeline.cli.doctor.rows import Finding
from pipeline.core.errors import ProgramError
from pipeline.core.text import plural, some
from pipeline.sandbox.job import Checkout, Job

MAX_TRIED = 200  # ids, and hidden files
_READ = 'for file; do if (: < "$file") 2>/dev/null; then echo "$file"; fi; done'


def holdout(inspector: BaseInspector, cases: Sequence[str], checkout: Checkout) -> Finding:
    if leaks := sorted(set(_in_workspace(inspector, _sample(cases)))):
        return "FAIL", (
            f"The agent can read holdout cases or their ids in {some(leaks)}. "
            "Keep them in files of their own, and list those under `hidden` in [policy]."
        )
    hidden = _sample(
        list(filter(inspector.checkouts.workspace.hidden.match, inspector.checkouts.files(inspector.tree)))
    )
    copies = [str(folder / path) for folder in (checkout.tree, inspector.settings.file.parent) for path in hidden]
    for agent in inspector.settings.agents:
        opened: list[str] = []
        with inspector.checkouts.launcher.scratch() as scratch:
            program = without_model(agent, "/bin/sh", "-c", _READ, "sh", *copies)
            ended = inspector.checkouts.launcher.run(program, Job(checkout, scratch, on_line=opened.append))
        if not ended.ok:
            raise ProgramError(f"The trial {ended.ending}. Check the agent's `env`.", ended.log)
        if opened:
            return "FAIL", f"The agent {agent.name} can read {some(opened)}. Narrow its `read`."
    if not hidden:
        return (
            "warn",
            "No holdout id shows in the workspace, but no file is hidden. If one holds them, add it to `hidden`.",
        )
    return "ok", f"no id of {plural(len(cases), 'case')} shows in the workspace, and the hidden files cannot be read"


def _sample(names: Sequence[str]) -> Sequence[str]:
    return names[:: len(names) // MAX_TRIED + 1]


def _search_words(cases: Sequence[str], case_files: set[str]) -> set[str]:
    """The ids to look for in files. `case_files` are the files that ids name outright."""
    # A runner composes an id from parts, of which only the last is spelled out in a file. Short ones are everywhere.
    ends = {re.split("::|/", case)[-1] for case in cases if case.partition("::")[0] not in case_files}
    return {case for case in cases if len(case) > 2 and not case.isdecimal()} | {end for end in ends if len(end) > 7}


def _in_workspace(inspector: BaseInspector, cases: Sequence[str]) -> Iterator[str]:
    files, hidden = inspector.checkouts.files(inspector.tree), inspector.checkouts.workspace.hidden
    case_files = {case.partition("::")[0] for case in cases} & files.keys()
    words = _search_words(cases, case_files)
    spelled = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, words)) or '(?!)'})(?![\w-])")
    for path, entry in files.items():
        if not hidden.match(path):
            text = inspector.repo.data(entry).decode(errors="replace")
            mentioned = any(word in text for word in words) and "\0" not in text and spelled.search(text)
            if path in case_files or PurePosixPath(path).stem in words or mentioned:
                yield path
