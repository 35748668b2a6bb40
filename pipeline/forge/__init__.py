"""Where the Focus issue, its comments and its pull requests live: GitHub, Gitea or a local folder."""

from collections.abc import Callable

from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.forge.base import Forge


def open_forge(settings: Settings, secrets: Secrets, *, before_write: Callable[[], None] = lambda: None) -> Forge:
    """The forge that the settings name. `before_write` runs right before every try of every write, and may raise."""
    table = settings.forge
    if table.kind == "github":
        from pipeline.forge.github import GitHub

        return GitHub(settings, secrets, before_write)
    if table.kind == "gitea":
        from pipeline.forge.gitea import Gitea

        return Gitea(settings, secrets, before_write)
    from pipeline.forge.local import LocalForge

    bare = settings.path(table.git_url) if table.git_url else None
    return LocalForge(
        settings.path(table.repo), bare=bare, base=table.base, label=table.label, before_write=before_write
    )
