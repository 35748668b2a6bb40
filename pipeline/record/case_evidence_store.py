"""The cases' evidence and whole feedback on this disk. None of it is in the record, so any of it may be missing."""

import shutil
from pathlib import Path

from pydantic import ValidationError

from pipeline.core.result import Result
from pipeline.core.rollouts import Rollout
from pipeline.core.shape import Shape, digest

MAX_COMMITS = 6  # those used last
MAX_BYTES = 128 << 20  # for each, besides what was measured for a brief
MAX_SEEN = 16 << 20  # bytes
BLOCK = 4096  # the least that a file takes


class StoredCaseEvidence(Shape):
    feedback: str  # uncut
    fields: dict[str, str]


class CaseEvidenceStore:
    """One round's. Of a case's rollouts with the same commit and scores, it holds the last."""

    def __init__(self, folder: Path, round_name: str) -> None:
        self._folder, self._round_name = folder, round_name
        self._sizes: dict[str, int] = {}  # by commit

    def put(self, rollout: Rollout, result: Result) -> None:
        if rollout.sha not in self._sizes:
            files = self.use(rollout.sha).iterdir()
            self._sizes[rollout.sha] = sum(file.stat().st_size + BLOCK for file in files)
        path = self._path(rollout)
        if self._sizes[rollout.sha] < MAX_BYTES or rollout.purpose == "brief":
            stored = StoredCaseEvidence(feedback=result.whole_feedback or result.feedback, fields=dict(result.evidence))
            before = path.stat().st_size if path.exists() else -BLOCK
            self._sizes[rollout.sha] += path.write_bytes(stored.model_dump_json().encode()) - before

    def has(self, rollout: Rollout) -> bool:
        return self.get(rollout) is not None

    def get(self, rollout: Rollout) -> StoredCaseEvidence | None:
        if not rollout.has_evidence:
            return None
        try:
            return StoredCaseEvidence.model_validate_json(self._path(rollout).read_bytes())
        except (FileNotFoundError, ValidationError):  # the second: torn by a kill
            return None

    def was_measured_again(self, sha: str, case: str) -> bool:
        return self._mark(sha, case).exists()

    def note_measured_again(self, sha: str, case: str) -> None:
        self._mark(sha, case).touch()

    def use(self, sha: str) -> Path:
        """Make room for this commit's folder, and keep it for longer than the others."""
        folder = self._commit_folder(sha)
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        others = [other for other in _newest_first(self._folder) if other != folder]
        for stale in others[MAX_COMMITS - 1 :]:
            shutil.rmtree(stale)
            self._sizes.clear()
        return folder

    def _commit_folder(self, sha: str) -> Path:
        return self._folder / f"{self._round_name}-{sha}"

    def _path(self, rollout: Rollout) -> Path:
        return self._commit_folder(rollout.sha) / f"{digest([rollout.case, rollout.scores])}.json"

    def _mark(self, sha: str, case: str) -> Path:
        return self._commit_folder(sha) / f"{digest(case)}.again"


class SeenEvidence:
    """The evidence that an issue's turns were shown, for the check for copied passages. The oldest gives way."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._room = folder, MAX_SEEN
        folder.mkdir(parents=True, exist_ok=True)

    def add(self, sha: str, text: str) -> None:
        data = text.encode()
        if data and len(data) + BLOCK <= self._room:
            self._room -= len(data) + BLOCK
            (self._folder / f"{sha}-{digest(text)}").write_bytes(data)

    def trimmed(self) -> dict[str, list[str]]:
        """The texts by commit, once those past the limit have been deleted."""
        texts: dict[str, list[str]] = {}
        room = MAX_SEEN
        for file in _newest_first(self._folder):
            room -= file.stat().st_size + BLOCK
            if room < 0:
                file.unlink()
            else:
                texts.setdefault(file.name.partition("-")[0], []).append(file.read_bytes().decode(errors="ignore"))
        return texts


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: (-path.stat().st_mtime_ns, path.name))
