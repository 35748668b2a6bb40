"""How `"$FOCUS_TRY"` reaches the controller: through plain files, which every sandbox passes, and a script for `sh`.

The script writes its arguments to `requests`, where no link is ever followed. It then waits for a file of the same name in
`answers`, which the agent can only read. While it waits it keeps rewriting a third file, to show that it is still there.
"""

import os
import re
import shlex
import time
from contextlib import suppress
from pathlib import Path

from pipeline.core.errors import ProgramError
from pipeline.git.scan import remove
from pipeline.programs.launcher import read_output

MAX_REQUEST = 1 << 20  # bytes
SILENCE_SECONDS = 10  # after which a script is taken to have been killed
_NAME = re.compile(r"\w{10}", re.ASCII)
_SCRIPT = """\
#!/bin/sh
# Usage: "$FOCUS_TRY" CASE...   Runs these cases (ids or globs) on your current edits.
PATH=/usr/bin:/bin:$PATH
waiting=$(mktemp {requests}/XXXXXXXXXX) || exit 2
answer={answers}/${{waiting##*/}}
trap 'rm -f "$waiting" "$waiting.cases"' EXIT
trap 'exit 130' HUP INT TERM
printf '%s\\0' "$@" > "$waiting.new" && mv "$waiting.new" "$waiting.cases" || exit 2
turns=0
until [ -e "$answer" ]; do
    sleep 0.05
    echo > "$waiting"
    turns=$((turns + 1))
    [ $((turns % 1000)) -ne 0 ] || echo "The try is still running." >&2
done
{{ read -r status; if [ "$status" -eq 0 ]; then cat; else cat >&2; fi; }} < "$answer"
exit "$status"
"""


class TryChannel:
    """Owns `folder`, for one turn."""

    def __init__(self, folder: Path) -> None:
        remove(folder)
        folder.mkdir(parents=True)
        self.folder = folder.resolve()
        self.requests, self.answers = self.folder / "requests", self.folder / "answers"
        self.script = self.answers / "focus-try"
        self._answered: set[str] = set()
        self.requests.mkdir()
        self.answers.mkdir()
        paths = {"requests": shlex.quote(str(self.requests)), "answers": shlex.quote(str(self.answers))}
        self.script.write_text(_SCRIPT.format(**paths))
        self.script.chmod(0o755)

    def next_request(self) -> str | None:
        """The name of the one that has waited longest."""
        for name in [name for name in self._answered if not os.path.lexists(self.requests / f"{name}.cases")]:
            (self.answers / name).unlink(missing_ok=True)
            self._answered.remove(name)
        with suppress(OSError):  # the agent may be changing the folder
            files = [file for file in self.requests.glob("*.cases") if self._is_open(file.stem)]
            if files:
                return min(files, key=lambda file: file.lstat().st_mtime_ns).stem
        return None

    def _is_open(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name)) and name not in self._answered and self.is_awaited(name)

    def is_awaited(self, name: str) -> bool:
        try:
            return time.time() - (self.requests / name).lstat().st_ctime < SILENCE_SECONDS
        except OSError:
            return False

    def arguments(self, name: str) -> list[str]:
        try:
            data = read_output(self.requests / f"{name}.cases", MAX_REQUEST) or b""
        except ProgramError:
            raise ProgramError("The list of cases cannot be read, or is over 1 MiB. Use a glob.") from None
        return [word for word in data.decode(errors="replace").split("\0") if word]

    def answer(self, name: str, status: int, text: str) -> None:
        self._answered.add(name)
        (self.folder / "answer").write_bytes(f"{status}\n{text}\n".encode(errors="replace"))
        (self.folder / "answer").rename(self.answers / name)

    def close(self) -> None:
        with suppress(OSError):  # litter must not cost a paid turn
            remove(self.folder)
