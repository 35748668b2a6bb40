"""Failures that a person can act on. Their text names the cause and the fix, and is shown without a traceback."""


class FocusError(Exception):
    """The root of every expected failure."""


class SettingsError(FocusError):
    """`focus.toml`, or the environment that it names, is wrong."""


class ContractError(FocusError):
    """The Focus issue is malformed, or asks for something that cannot be measured."""


class ForgeError(FocusError):
    """The forge's API or git server refused a request or could not be reached."""


class RecordError(FocusError):
    """The record ref is damaged, missing or from a newer release."""


class SandboxError(FocusError):
    """No sandbox works here, or a program could not be started in it."""


class ProgramError(FocusError):
    """A program ran, but what it gave back cannot be used. `log` is the program's own text, so it may not be published."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class ChatError(FocusError):
    """A chat message was not delivered."""


class LuigidDown(FocusError):
    def __init__(self) -> None:
        super().__init__("luigid cannot be reached. Start it, or correct or remove `scheduler_url` in luigi.cfg.")
