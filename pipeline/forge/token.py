"""The controller's credential: from a variable, or from a command that hands out short-lived ones."""

import os
import re
import subprocess
import threading
import time

from pipeline.core.errors import ForgeError, SettingsError
from pipeline.core.settings import Settings
from pipeline.core.text import Secrets

KEEP_SECONDS = 60
COMMAND_SECONDS = 30


class Token:
    """Safe to ask from several threads."""

    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        table = settings.forge
        named = "token_env" in table.model_fields_set
        self._variable = table.token_env if named else f"{table.kind.upper()}_TOKEN"
        self._command = table.token_command
        self._folder = settings.path(".")
        self._secrets = secrets
        self._lock = threading.Lock()
        self._value = ""
        self._until = 0.0
        self.source = "`token_command`" if self._command else self._variable

    def get(self) -> str:
        with self._lock:
            if not self._value or time.monotonic() > self._until:
                value = (self._run() if self._command else os.environ.get(self._variable, "")).strip()
                self._secrets.add(value)
                if not (value or self._command):
                    raise SettingsError(
                        f"{self._variable} is not set. Export the forge's access token under that name."
                    )
                if not re.fullmatch(r"[!-~]+", value):
                    problem = "more than a token" if value else "no token"
                    raise SettingsError(f"{self.source} gives {problem}. Make it give the forge's access token alone.")
                self._value, self._until = value, time.monotonic() + KEEP_SECONDS
            return self._value

    def forget(self) -> None:
        with self._lock:
            self._value = ""

    def _run(self) -> str:
        # Errors quote none of the command's output, which may hold a credential that nobody has registered.
        try:
            done = subprocess.run(
                self._command, cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS
            )
        except OSError as error:
            raise SettingsError(f"`token_command` cannot start: {error.strerror}. Correct it under [forge].") from None
        except subprocess.TimeoutExpired:
            raise ForgeError(f"`token_command` took over {COMMAND_SECONDS} s. Run it by hand to see why.") from None
        if done.returncode:
            raise ForgeError(f"`token_command` exited with {done.returncode}. Run it by hand to see why.")
        return done.stdout.decode("utf-8-sig", errors="replace")
