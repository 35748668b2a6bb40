"""Gather what the judge knows, and warn where a patch repeats it."""

from collections.abc import Iterable, Iterator, Mapping

from pipeline.core.added_lines import added_lines
from pipeline.core.artifacts import Copied
from pipeline.core.copied import Source, copied_ids, copied_passages, judge_text, largest
from pipeline.core.file_kinds import is_data, is_test
from pipeline.core.policy import Policy
from pipeline.core.round_data import RoundData
from pipeline.programs.checkouts import Checkouts

MAX_ADDED = 2 << 20  # characters of a patch that are compared
MAX_KNOWN = 32 << 20  # and of each source


def shown_by_cases(round_data: RoundData, seen: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """For each commit, the texts that its visible cases gave: their feedback, and the evidence that an agent has `seen`."""
    texts = {sha: list(its_texts) for sha, its_texts in seen.items()}
    for sha, text in dict.fromkeys((each.sha, each.feedback) for each in round_data.in_order if each.feedback):
        texts.setdefault(sha, []).append(text)
    return texts


class CopyFinder:
    def __init__(self, checkouts: Checkouts, policy: Policy, base: str) -> None:
        self._checkouts, self._repo, self._policy, self._base = checkouts, checkouts.repo, policy, base

    def find(self, tree: str, shown: Mapping[str, Iterable[str]]) -> tuple[Copied, ...]:
        """In the whole patch against the base. `shown` is as `shown_by_cases` gives it."""
        paths = [path for path in self._repo.changes(self._base, tree) if not self._policy.forbids(path)]
        before = dict(zip(paths, self._texts(self._base, paths), strict=True))
        added = {
            path: "\n".join(added_lines(before[path], text).values())[: MAX_ADDED // len(paths)]
            for path, text in zip(paths, self._texts(tree, paths), strict=True)
        }
        sources = [Source("judge_files", _bounded(self._judge_texts()), before.values())]
        sources += [
            Source("evidence", _bounded(texts), self._texts(sha, paths) if self._repo.has(sha) else before.values())
            for sha, texts in shown.items()
        ]
        ids = copied_ids(added, "\n".join(before.values()), self._policy.cases)
        return largest([*ids, *copied_passages(added, sources)])

    def _texts(self, sha: str, paths: Iterable[str]) -> Iterator[str]:
        return (self._repo.text(self._repo.entry(sha, path)) for path in paths)

    def _judge_texts(self) -> Iterator[str]:
        """The files that are known to hold cases come first, since there may be more than can be read."""
        files, policy = self._checkouts.files(self._base), self._policy
        guarded = (path for path in files if policy.guards(path))
        likely = (path for path in files if (is_data(path) or is_test(path)) and not policy.is_allowed(path))
        for path in dict.fromkeys([*sorted(policy.scorer & files.keys()), *guarded, *likely]):
            if "\0" not in (text := self._repo.text(files[path])):
                yield judge_text(path, text)


def _bounded(texts: Iterable[str]) -> Iterator[str]:
    room = MAX_KNOWN
    for text in texts:
        yield text[:room]
        if (room := room - len(text)) <= 0:
            return
