"""The broker for a program without a network: it reaches its gateways and its own loopback servers, and no more."""

import ctypes
import errno
import os
import socket
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .calls import Call, Declined, checked, failure, libc, number, signed

_PIDFD_GETFD, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 438, 22, 38
_MAX_ADDRESS = 128
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_V4, _V6, _MAPPED = bytes([127, 0, 0, 1]), bytes(15) + b"\1", bytes(10) + b"\xff\xff"


class Sockets:
    def __init__(self, gateways: Sequence[int]) -> None:
        self._gateways = gateways
        self._servers: set[int] = set()  # the inodes of the sockets on which the program listens
        self._abstract: set[bytes] = set()  # the names of those that are abstract Unix sockets

    def brokers(self) -> dict[str, Callable[..., Any]]:
        return {"socket": self._create, "bind": self._bind, "listen": self._listen, "connect": self._connect}

    def _create(self, call: Call, family: int, kind: int, protocol: int, *_: int) -> None:
        """Landlock's rules cover plain TCP alone."""
        tcp = family in _INTERNET and kind & 0xF == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP)
        raise Declined if tcp or family == socket.AF_UNIX else failure(errno.EAFNOSUPPORT)

    def _bind(self, call: Call, fd: int, address: int, size: int, *_: int) -> None:
        """A server on every interface gets loopback alone, as it would in a network of its own."""
        data = call.read(address, min(size, _MAX_ADDRESS))
        family, (host, port) = _family(data), _endpoint(data)
        if not host:
            raise Declined
        if not any(host):
            host = _V4 if family == socket.AF_INET else _MAPPED + _V4
        with _duplicate_socket(call, fd) as server:
            if server.family != family:
                raise failure(errno.EAFNOSUPPORT)
            if host.startswith(_MAPPED) and server.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
                host = _V6
            if not _loopback(host):
                raise failure(errno.EADDRNOTAVAIL)
            server.bind((socket.inet_ntop(family, host), port))

    def _listen(self, call: Call, fd: int, backlog: int, *_: int) -> None:
        """Never declines, since the kernel would put an unbound socket on every interface."""
        with _duplicate_socket(call, fd) as server:
            if server.family in _INTERNET:
                if not _loopback(socket.inet_pton(server.family, server.getsockname()[0])):
                    server.bind(("127.0.0.1" if server.family == socket.AF_INET else "::1", 0))
                self._servers.add(os.fstat(server.fileno()).st_ino)
            elif isinstance(name := server.getsockname(), bytes):
                self._abstract.add(name)
            server.listen(signed(backlog))

    def _connect(self, call: Call, fd: int, address: int, size: int, *_: int) -> None:
        """Never declines: Landlock does not guard Unix sockets' paths. sandlock has served those that are allowed."""
        data = call.read(address, min(size, _MAX_ADDRESS))
        if not (data[2:] in self._abstract if _family(data) == socket.AF_UNIX else self._reachable(data)):
            raise failure(errno.ECONNREFUSED)
        with _duplicate_socket(call, fd) as client:
            checked(libc.connect(client.fileno(), data, len(data)))

    def _reachable(self, address: bytes) -> bool:
        host, port = _endpoint(address)
        if not host or (any(host) and not _loopback(host)):
            raise failure(errno.ENETUNREACH)
        return (port in self._gateways and host in (_V4, _MAPPED + _V4)) or self._own(port)

    def _own(self, port: int) -> bool:
        if not self._servers:
            return False
        rows = (line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines())
        listeners = {int(row[9]) for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")}
        return bool(listeners) and listeners <= self._servers


def forbid_fast_open() -> None:
    """TCP Fast Open connects while it sends, which neither Landlock nor sandlock checks. This filter is inherited."""
    load, equal, at_least, has_bit, answer = 0x20, 0x15, 0x35, 0x45, 0x06  # classic BPF
    refuse = (answer, 0, 0, 0x50000 | errno.ENOTSUP)
    steps = [(load, 0, 0, 0), (at_least, 0, 1, 1 << 30), refuse]  # x32 numbers the same calls differently
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        steps += [(load, 0, 0, 0), (equal, 0, 3, number(name))]
        steps += [(load, 0, 0, 16 + 8 * flags), (has_bit, 0, 1, socket.MSG_FASTOPEN), refuse]
    steps.append((answer, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    checked(libc.prctl(_PR_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0))


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], sys.byteorder)


def _endpoint(address: bytes) -> tuple[bytes, int]:
    """The host and port in a `sockaddr`. The host is empty unless that is a whole Internet address."""
    start, end = {socket.AF_INET.value: (4, 8), socket.AF_INET6.value: (8, 24)}.get(_family(address), (0, 0))
    return address[start:end] if len(address) >= end else b"", int.from_bytes(address[2:4])


def _loopback(host: bytes) -> bool:
    return host == _V6 or (len(v4 := host.removeprefix(_MAPPED)) == 4 and v4[0] == 127)


def _duplicate_socket(call: Call, fd: int) -> socket.socket:
    process = call.hold(os.pidfd_open(int(call.status("Tgid"))))
    copy = checked(libc.syscall(_PIDFD_GETFD, process, signed(fd), 0))
    try:
        return socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise
