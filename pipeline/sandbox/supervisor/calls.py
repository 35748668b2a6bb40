"""A system call that waits for a broker's answer."""

import ctypes
import errno
import os
from collections.abc import Callable
from typing import Any

from sandlock import NotifAction
from sandlock._sdk import _lib
from sandlock.handler import Handler

libc = ctypes.CDLL(None, use_errno=True)
_PAGE = 4096


class Declined(Exception):
    """The broker has no part in this call, which goes on to the kernel and Landlock."""


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def checked(result: int) -> int:
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


class Call:
    def __init__(self, context: Any) -> None:
        self._context = context
        self._fds: list[int] = []
        self.pid: int = context.pid

    def read(self, address: int, size: int) -> bytes:
        data: bytes | None = self._context.read(address, size)
        if data is None:
            raise failure(errno.EFAULT)
        return data

    def string(self, address: int) -> str:
        data = self.read(address, _PAGE - address % _PAGE)  # the next page may not be mapped
        if b"\0" not in data:
            data += self.read(address + len(data), _PAGE)
        return os.fsdecode(data.partition(b"\0")[0])

    def status(self, field: str) -> str:
        with open(f"/proc/{self.pid}/status", errors="replace") as file:  # noqa: PTH123
            return next(line.split()[1] for line in file if line.startswith(f"{field}:"))

    def hold(self, fd: int) -> int:
        """Keep `fd` open until the call is answered."""
        self._fds.append(fd)
        return fd

    def close(self) -> None:
        for fd in self._fds:
            os.close(fd)


class Answer(Handler):  # type: ignore[misc]
    """Answers with `broker(call, *arguments)`. If that fails in any other way, sandlock kills the program."""

    def __init__(self, broker: Callable[..., Any]) -> None:
        self._broker = broker

    def handle(self, context: Any) -> Any:
        call = Call(context)
        try:
            return self._broker(call, *context.args) or NotifAction.returns(0)
        except Declined:
            return NotifAction.continue_()
        except OSError as error:
            return NotifAction.errno(error.errno or errno.EIO)
        finally:
            call.close()


def number(name: str) -> int:
    """A system call's number on this architecture; negative where it has no such call."""
    return int(_lib.sandlock_syscall_nr(name.encode()))


def signed(argument: int) -> int:
    return ctypes.c_int(argument).value
