"""The gateways of one launch: they listen from before the program starts until it has ended."""

import secrets
import socket
import threading
from contextlib import suppress

from pipeline.core.errors import SettingsError
from pipeline.core.settings import Settings
from pipeline.gateway.relay import Relay, Route
from pipeline.gateway.spend_limiter import SpendLimiter
from pipeline.sandbox.plan import Access, variable

MAX_CONNECTIONS = 256  # more wait their turn


class Gateways:
    def __init__(self, settings: Settings, names: tuple[str, ...], limiter: SpendLimiter | None) -> None:
        self.limiter = limiter or SpendLimiter()
        self._placeholder = f"focus-placeholder-{secrets.token_hex(16)}"
        self._routes = [self._route(settings, name) for name in dict.fromkeys(names)]
        if len({route.settings.url_env for route in self._routes}) < len(self._routes):
            raise SettingsError(f"Two of the gateways {', '.join(names)} share a `url_env`. Give each its own.")
        self._listeners: list[socket.socket] = []
        self._relays: set[Relay] = set()
        self._slots = threading.Semaphore(MAX_CONNECTIONS)

    def open(self) -> Access:
        ports = [self._serve(socket.create_server(("127.0.0.1", 0)), route, private=False) for route in self._routes]
        routes = zip(self._routes, ports, strict=True)
        return Access(
            urls={route.settings.url_env: f"http://127.0.0.1:{port}" for route, port in routes},
            keys={route.settings.key_env: self._placeholder for route in self._routes},
            ports=ports,
        )

    def adopt(self, listeners: list[int]) -> None:
        """Also serve the same ports in the sandbox's own network."""
        for fd, route in zip(listeners, self._routes, strict=False):
            self._serve(socket.socket(fileno=fd), route, private=True)

    def close(self) -> None:
        self.limiter.close()
        for listener in self._listeners:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # wakes the thread that accepts on it
        for relay in self._relays.copy():
            relay.abort()

    def _route(self, settings: Settings, name: str) -> Route:
        gateway = settings.gateways[name]
        key = variable(gateway.key_env, f"`key_env` of [gateways.{name}]").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise SettingsError(f"{gateway.key_env} is empty, or is not one line of ASCII text. Set it to the key.")
        ca_file = settings.path(gateway.ca_file) if gateway.ca_file else None
        if ca_file and not ca_file.exists():
            raise SettingsError(f"`ca_file` of [gateways.{name}] names {ca_file}, which does not exist. Correct it.")
        return Route(name, gateway, key, self._placeholder, ca_file, self.limiter)

    def _serve(self, listener: socket.socket, route: Route, private: bool) -> int:
        self._listeners.append(listener)
        threading.Thread(target=self._accept, args=(listener, route, private), daemon=True).start()
        return int(listener.getsockname()[1])

    def _accept(self, listener: socket.socket, route: Route, private: bool) -> None:
        with listener, suppress(OSError):
            while self._slots.acquire():
                threading.Thread(target=self._handle, args=(listener.accept()[0], route, private), daemon=True).start()

    def _handle(self, connection: socket.socket, route: Route, private: bool) -> None:
        try:
            with connection, suppress(OSError):
                relay = Relay(connection, route, private)
                self._relays.add(relay)
                relay.serve()
                self._relays.remove(relay)
        finally:
            self._slots.release()
