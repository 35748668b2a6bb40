"""One launch of a program: where it runs, and how it ended."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pipeline.core.hidden_text import HiddenText


class SharedLimit(Protocol):
    """Dollars that the gateways of several launches draw on at once."""

    def reserve(self, reservation: Any) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Checkout:
    """A prepared checkout. Paths are the same inside the sandbox as outside."""

    tree: Path  # the working directory; writable
    read_only: Sequence[Path] = ()  # files and folders inside `tree` that cannot be changed, replaced or removed
    readable: Sequence[Path] = ()  # outside `tree`: installed dependencies, git objects
    writable: Sequence[Path] = ()  # outside `tree`
    bin: Sequence[Path] = ()  # searched before PATH: what `[setup]` installed
    on_tick: Callable[[], None] = lambda: None  # called a few times a second; if it raises, the program is killed
    usd_limit: float | None = None  # priced gateways refuse a request that could pass this
    shared_limit: SharedLimit | None = None  # or this
    on_refusal: Callable[[], None] = lambda: None  # before the program hears that `usd_limit` refused a request
    on_spend: Callable[[float], None] = lambda usd: None  # the metered total so far, with open requests at their worst
    hidden: HiddenText = field(default_factory=HiddenText)  # in `tree`, and to be kept out of what the program says


@dataclass(frozen=True)
class Job:
    checkout: Checkout
    scratch: Path  # a writable folder for the program's input and output files
    env: Mapping[str, str] = field(default_factory=dict)  # the protocol's variables; `${NAME}` in the command expands
    home: Path | None = None  # None: an empty one that lasts for this launch
    stdin: bytes = b""
    on_line: Callable[[str], None] | None = None  # each line of standard output, as it arrives
    on_error_line: Callable[[str], None] | None = None  # the same for standard error


@dataclass(frozen=True)
class Exit:
    code: int
    timed_out: bool
    log: str  # the end of standard output and error, cleaned, without secrets or hidden text
    usd: float | None  # metered by gateways; None unless every way out was a gateway with prices
    over_budget: bool = False  # a gateway refused a request because of `usd_limit`
    tokens: int | None = None  # counted by gateways; None unless they were the only way out

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def ending(self) -> str:
        return "timed out" if self.timed_out else f"exited with {self.code}"
