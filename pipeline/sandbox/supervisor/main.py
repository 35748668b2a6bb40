"""Give up every privilege, then run the program through sandlock."""

import ctypes
import marshal
import os
import sys

from sandlock import Sandbox, landlock_abi_version, min_landlock_abi
from sandlock._sdk import _lib

from .calls import Answer, checked, libc, number
from .files import Files
from .sockets import Sockets, forbid_fast_open

_PR_SET_CHILD_SUBREAPER = 36
_CAPABILITY_VERSION = 0x20080522


def main(orders: int) -> int:
    with os.fdopen(orders, "rb") as file:
        argv, rules, files, gateways = marshal.load(file)
    if landlock_abi_version() < min_landlock_abi():
        sys.exit(f"this kernel has no Landlock ABI {min_landlock_abi()}")
    # Landlock leaves root its capabilities, and the brokers must not lend the program any either.
    checked(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # where ptrace is restricted, only descendants can be served
    brokers = Files(**files).brokers()
    if gateways is not None:
        forbid_fast_open()
        brokers |= Sockets(gateways).brokers()
    handlers = [(name, Answer(broker)) for name, broker in brokers.items() if number(name) >= 0]
    # The binding offers handlers only together with output that is captured whole; the library also streams.
    _lib.sandlock_run_with_handlers = _lib.sandlock_run_interactive_with_handlers
    result = Sandbox(**rules).run_with_handlers(argv, handlers)
    if result.error:
        sys.exit("sandlock could not start the program")
    return int(result.exit_code if result.exit_code >= 0 else 128 + max(result.signal, 0))
