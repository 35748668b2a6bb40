"""A commit's hidden files, ready to be taken out of what the evaluator says."""

from collections.abc import Collection, Iterator, Mapping

from pipeline.core.hidden_text import HiddenText
from pipeline.core.policy import Patterns
from pipeline.git.repo import Entry, Repo
from pipeline.git.scan import ancestors

MAX_VISIBLE = 16 << 20  # bytes of other files that are searched for the same text


def hidden_text(repo: Repo, commit: str, hidden: Patterns) -> HiddenText:
    files = repo.files(commit) if hidden.lines else {}
    secret = {path: repo.data(entry) for path, entry in files.items() if hidden.match(path)}
    return HiddenText(secret, lambda: _visible_texts(repo, files, secret))


def _visible_texts(repo: Repo, files: Mapping[str, Entry], secret: Collection[str]) -> Iterator[bytes]:
    """Those nearest to a hidden file come first, since they are the likeliest to share its lines."""
    folders = {folder for path in secret for folder in ancestors(path)}

    def nearness(path: str) -> int:
        return sum(folder in folders for folder in ancestors(path))

    room = MAX_VISIBLE
    for path in sorted((path for path in files if path not in secret), key=nearness, reverse=True):
        data = repo.data(files[path])
        if len(data) <= room and b"\0" not in data:
            room -= len(data)
            yield data
        if room < MAX_VISIBLE // 100:
            return
