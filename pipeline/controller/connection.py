"""The forge, its git server, and the active Focus."""

from collections.abc import Callable
from pathlib import Path

from pipeline.core.contract import Focus
from pipeline.core.errors import ContractError, ForgeError, SettingsError
from pipeline.core.issue import parse_contract
from pipeline.core.settings import Settings
from pipeline.forge import open_forge
from pipeline.forge.base import Issue
from pipeline.git.remote import Remote
from pipeline.git.repo import Repo
from pipeline.log import log, plain_lines
from pipeline.record.archive import Archive
from pipeline.record.layout import ref_name


def state_folder(settings: Settings) -> Path:
    """`state_dir`, private to the operator and invisible to the repository around it."""
    state = settings.state
    try:
        if not state.exists():
            state.mkdir(0o700, parents=True, exist_ok=True)
            (state / ".gitignore").write_text("*\n")
    except OSError as error:
        raise SettingsError(f"Cannot create {state}: {error.strerror}. Set `state_dir` to a writable folder.") from None
    return state


class Connection:
    def __init__(self, settings: Settings, before_write: Callable[[], None] = lambda: None) -> None:
        self.settings = settings
        self.secrets = plain_lines.secrets = settings.secrets()
        self.forge = open_forge(settings, self.secrets, before_write=before_write)
        self.repository = self.forge.repository()
        self.repo = Repo(state_folder(settings) / "cache.git")
        self.remote = Remote(self.repo, self.repository.git_url, self.forge.git_token)

    def active(self) -> tuple[Issue, Focus] | None:
        active, malformed = [], []
        for issue in self.forge.issues():
            if not self.forge.can_write(issue.author):
                log.info("Issue %d is ignored: its author has no write access.", issue.number)
                continue
            try:
                focus = parse_contract(issue.body)
            except ContractError as error:
                malformed.append(f"Issue {issue.number} ({issue.url}) is not a valid Focus: {error}")
            else:
                active += [(issue, focus)] if focus.status == "active" else []
        if malformed:
            raise ContractError("\n".join(malformed))
        if len(active) > 1:
            named = " and ".join(f"issue {issue.number} ({issue.url})" for issue, _ in active)
            raise ContractError(f"Only one Focus may be active, but {named} are. Set `status: blocked` on all but one.")
        return active[0] if active else None

    def require_active(self) -> tuple[Issue, Focus]:
        if not (found := self.active()):
            raise ContractError(self.none_active)
        return found

    @property
    def none_active(self) -> str:
        return f"No Focus is active. Open an issue with the label `{self.settings.forge.label}` and `status: active`."

    def heads(self, issue: int = 0) -> tuple[str, str | None]:
        """Fetch the base and the issue's record, and say where they are."""
        base, record = f"refs/heads/{self.repository.base}", ref_name(issue)
        heads = self.remote.fetch([base, record])
        if base not in heads:
            raise ForgeError(f"The repository has no branch {self.repository.base}. Push it, or set `forge.base`.")
        return heads[base], heads.get(record)

    def archive(self, issue: int | None) -> Archive:
        number = issue or self.require_active()[0].number
        return Archive.of(self.forge, self.repo, number, self.heads(number)[1])
