"""Which paths a patch may touch."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from pathspec import GitIgnoreSpec

from pipeline.core.errors import SettingsError
from pipeline.core.settings import Settings

CROWD = 100
_CI = (
    ".github/ .gitea/ .forgejo/ .circleci/ .buildkite/ .ci/ .husky/ .woodpecker* .gitlab-ci.yml .travis.yml .drone.yml "
    "Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .pre-commit-config.yaml"
)
_DEPLOYMENT = (
    "Dockerfile* *.dockerfile docker-compose*.y*ml compose.y*ml *.tf *.tfvars /deploy/ /k8s/ /helm/ Procfile fly.toml "
    "vercel.json serverless.yml"
)
_CREDENTIALS = ".env .env.* *.pem *.key *.p12 id_rsa* id_ed25519* .npmrc .pypirc .netrc .aws/ .ssh/"
_GIT = ".gitignore .gitattributes .gitmodules .lfsconfig CODEOWNERS"
_HARNESS = (
    "focus.toml luigi.cfg conftest.py *pytest.ini *pytest.toml .coveragerc sitecustomize* usercustomize* *.pth "
    "*.dist-info/ *.egg-info *.egg-link *.egg promptfooconfig.* .deepeval node_modules jest.config.* vitest.config.* "
    "vitest.workspace.* vitest.projects.* .mocharc* mocha.opts node.config.json __snapshots__/"
)
# These have other jobs, so they are forbidden only where a command of the evaluator or the tests has one of the words.
_READ_BY = {
    "jest npm pnpm yarn": "babel.config.* .babelrc* .swcrc __mocks__/",
    "vitest npm pnpm yarn": "vite.config.*",
    "make": "/Makefile /makefile /GNUmakefile",
    "nox": "/noxfile.py",
    "tox": "/tox.toml",
}
DEFAULT_FORBID = tuple(f"{_CI} {_DEPLOYMENT} {_CREDENTIALS} {_GIT} {_HARNESS}".split())
CACHES = ("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".coverage")
_LITTER = (".deepeval/", "*.egg-info/")  # left by an agent that runs the judge's tools or installs the project
_UNSAFE_NAME = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|(^|/)(\.git|git~1)[. ]*(:|/|$)", re.I)


class Patterns:
    """Gitignore-style patterns."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.lines = tuple(lines)
        try:
            self._spec = GitIgnoreSpec.from_lines(self.lines)
        except ValueError as error:
            raise SettingsError(f"{error}. Write it as a line of .gitignore.") from None
        # A path that holds no pattern's longest literal run cannot match: one cheap test for most of a large tree.
        runs = (re.split(r"\[.*\]|[*?/\\ ]", line) for line in self.lines if not line.startswith("!"))
        self._hint = re.compile("|".join(re.escape(max(run, key=len)) for run in runs) if self.lines else "(?!)")

    def match(self, path: str) -> bool:
        return bool(self._hint.search(path)) and self._spec.match_file(path)


class Ignores:
    """New files that stay out of a patch: caches, the agent's generated files, and what the base's .gitignore files name."""

    def __init__(self, gitignore_in: Callable[[str], str], generated: Iterable[str] = ()) -> None:
        self._read = gitignore_in
        self._always = Patterns((*CACHES, *_LITTER, *generated))
        self._specs: dict[str, GitIgnoreSpec] = {}

    def match(self, path: str, is_folder: bool = False) -> bool:
        name = path + "/" * is_folder
        if self._always.match(name):
            return True
        for cut in (*(index + 1 for index in reversed(range(len(path))) if path[index] == "/"), 0):  # the nearest wins
            if (said := self._spec(path[:cut]).check_file(name[cut:]).include) is not None:
                return said
        return False

    def _spec(self, folder: str) -> GitIgnoreSpec:
        if folder not in self._specs:
            self._specs[folder] = GitIgnoreSpec.from_lines(filter(_valid, self._read(folder).splitlines()))
        return self._specs[folder]


def _valid(line: str) -> bool:
    """Git skips a line that it cannot read."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def is_shared(path: str) -> bool:
    """Whether the file has a part for the runner, and other jobs too. A patch may change only the rest."""
    return path.rpartition("/")[2] in ("pyproject.toml", "setup.cfg", "tox.ini", "package.json")


def command_words(settings: Settings) -> set[str]:
    """Those of the evaluator's and the tests' commands, without their folders."""
    command = [
        *settings.evaluator.command,
        *settings.evaluator.args,
        *(settings.tests.command if settings.tests else ()),
    ]
    return {word.rpartition("/")[2].removesuffix(".js") for word in re.findall(r"[\w./:-]+", " ".join(command))}


def named_files(settings: Settings, files: Collection[str]) -> set[str]:
    """The repository's files that the evaluator's, tests' and probe's commands name, as a path or as a module."""
    evaluator = settings.evaluator
    words = [*evaluator.command, *evaluator.args, *evaluator.list_command]
    words += [word for program in (settings.tests, settings.probe) if program for word in program.command]
    names = {part.removeprefix("./") for word in words for part in (word, *re.split(r"""[\s=;&|@:'"]""", word))}
    modules = {words[at + 1].replace(".", "/") for at, word in enumerate(words[:-1]) if word in ("-m", "-p")}
    names |= {f"{root}{module}{end}" for module in modules for root in ("", "src/") for end in (".py", "/__main__.py")}
    return {name for name in (*names, settings.file.name) if name in files}


class Policy:
    def __init__(
        self, settings: Settings, narrowed: Sequence[str] | None, scorer: Collection[str], cases: Collection[str] = ()
    ) -> None:
        """`narrowed` is the contract's `allow`; `scorer` holds the files that decide a score, and `cases` the visible ids."""
        rules = settings.policy
        self.allow, self.narrowed, self.max_files = rules.allow, narrowed, rules.max_files
        self.scorer, self.cases = frozenset(path for path in scorer if not is_shared(path)), cases
        self._rules, words = rules, command_words(settings)
        read = (files for runners, files in _READ_BY.items() if words.intersection(runners.split()))
        self._defaults = (*DEFAULT_FORBID, *" ".join(read).split())

    @cached_property
    def forbid(self) -> Patterns:
        return Patterns((*self._defaults, *self._rules.forbid))

    @cached_property
    def hidden(self) -> Patterns:
        return Patterns(self._rules.hidden)

    @cached_property
    def _allowed(self) -> list[Patterns]:
        return [Patterns(lines) for lines in (self.allow, self.narrowed) if lines]

    @cached_property
    def _guarded(self) -> Patterns:
        return Patterns(self._rules.forbid)

    @cached_property
    def _add(self) -> Patterns:
        return Patterns(self._rules.add)

    @cached_property
    def _never_added(self) -> Patterns:
        return Patterns((*self._defaults, *(line for line in self._rules.forbid if line.startswith("!"))))

    @cached_property
    def _narrowed(self) -> Patterns:
        return Patterns(self.narrowed or ["*"])

    def adds(self, path: str) -> bool:
        """Whether `path` is one where files may be added, but none changed."""
        return self._add.match(path)

    def guards(self, path: str) -> bool:
        """Whether the operator keeps `path` from the agent, as against a default."""
        return self._guarded.match(path) or self.hidden.match(path) or self.adds(path)

    def is_allowed(self, path: str) -> bool:
        return all(patterns.match(path) for patterns in self._allowed)

    def forbids(self, path: str) -> bool:
        return path in self.scorer or self.forbid.match(path) or self.hidden.match(path) or self.adds(path)

    def objection(self, path: str, *, is_new: bool = False) -> str | None:
        """Why a patch may not touch `path`. It `is_new` if the base does not have it."""
        added = is_new and self.adds(path)
        if not (self._narrowed.match(path) if added else self.is_allowed(path) or self.adds(path)):
            return "outside the allowlist"
        if _UNSAFE_NAME.search(path):
            return "a name that git cannot keep safely"
        if self.adds(path) and not self.hidden.match(path) and not is_new:
            return "files may be added here, but none changed"
        if added:
            return "a forbidden path" if self._never_added.match(path) or self.hidden.match(path) else None
        return "a forbidden path" if self.forbids(path) else None

    def protected(self, files: Collection[str]) -> list[str]:
        """Files and folders that cover every forbidden file. A folder stays writable if a new file in it would be allowed,
        unless it holds a great many forbidden files and nothing else: a sandbox pays for each path at every launch."""
        covers = set()
        for path in filter(self.forbids, files):
            folders = (path[:at] for at, letter in enumerate(path) if letter == "/")
            whole = (folder for folder in folders if self._wholly(folder))
            covers.add(next(whole, path))
        return sorted(self._merge_crowded(covers, files))

    def _merge_crowded(self, covers: set[str], files: Collection[str]) -> set[str]:
        """Put a folder in place of its paths, where it has a great many of them and no allowed file."""
        parents = Counter(path.rpartition("/")[0] for path in covers)
        crowded = {f"{folder}/" for folder, count in parents.items() if folder and count >= CROWD}
        if not crowded:
            return covers
        inside = (path for path in files if path.startswith(tuple(crowded)) and not self.forbids(path))
        mixed = {path[: at + 1] for path in inside for at, letter in enumerate(path) if letter == "/"}
        full = tuple(crowded - mixed)
        return {path for path in covers if not path.startswith(full)} | {folder[:-1] for folder in full}

    def _wholly(self, folder: str) -> bool:
        lifted = any(line.startswith("!") for line in (*self._rules.forbid, *self._rules.hidden, *self._rules.add))
        return not lifted and self.forbids(f"{folder}/\x01/\x01")
