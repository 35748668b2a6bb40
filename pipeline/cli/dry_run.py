"""A throwaway local forge that holds the real base and Focus, for commands that must write nothing outside."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from pipeline.controller.connection import Connection
from pipeline.core.issue import prose
from pipeline.core.settings import ForgeSettings, Settings, load_settings
from pipeline.forge.local import LocalForge
from pipeline.git import scan
from pipeline.git.repo import Repo


@contextmanager
def local_copy(attempts: int = 0) -> Iterator[Settings]:
    """Settings that lead to the copy."""
    settings = load_settings()
    connection = Connection(settings)
    issue, focus = connection.require_active()
    base = connection.heads(issue.number)[0]
    folder = Path(mkdtemp(prefix="dry-run-", dir=settings.state))
    try:
        forge = LocalForge.create(folder / "forge", connection.repository.base)
        for bare in (Path(forge.repository().git_url), folder / "state" / "cache.git"):
            Repo(bare).borrow(connection.repo, f"refs/heads/{connection.repository.base}", base)
        capped = focus.model_copy(update={"budget": focus.budget.model_copy(update={"attempts": attempts})})
        block = f"```json\n{capped.model_dump_json(exclude_none=True)}\n```"
        forge.open_issue(issue.title, f"{block}\n\n{prose(issue.body)}\n", issue.number)
        local = ForgeSettings(
            repo=str(folder / "forge"), base=connection.repository.base, token_env=settings.forge.token_env
        )
        yield settings.for_dry_run(local, folder / "state")
    finally:
        scan.remove(folder)
