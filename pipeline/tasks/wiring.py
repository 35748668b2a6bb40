"""Luigi's exit codes, scheduler and log, set so that a run is right with no `luigi.cfg`. The operator's own values win."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import luigi
from luigi.cmdline_parser import CmdlineParser

from pipeline.core.errors import LuigidDown
from pipeline.log import log, plain_lines

_RPC = {"rpc_retry_wait": 1, "rpc_log_retries": False}  # Luigi would wait a minute, in tracebacks
_DEFAULTS: dict[str, dict[str, object]] = {
    "retcode": {"task_failed": 30, "scheduling_error": 35, "missing_data": 20, "not_run": 25, "already_running": 0},
    "core": {"log_level": "WARNING", "no_lock": True, **_RPC},
    "scheduler": {"stable_done_cooldown_secs": 0},  # of the local scheduler; `luigid.py` deals with a central one
}
# A stage that a spent budget or a person stops has not failed, and is not done either.
_REQUIRED = {"check_complete_on_run": False, "cache_task_completion": False}


def configure_luigi() -> None:
    config = luigi.configuration.get_config()

    def is_set(section: str, key: str) -> bool:
        return any(config.has_option(section, name) for name in (key, key.replace("_", "-")))

    names = ("scheduler_url", "scheduler_host", "scheduler_port")
    on_command_line = any(word.startswith("--" + name.replace("_", "-")) for name in names for word in sys.argv)
    central = on_command_line or any(is_set("core", prefix + name) for name in names for prefix in ("", "default_"))
    for section, values in {**_DEFAULTS, "core": {**_DEFAULTS["core"], "local_scheduler": not central}}.items():
        for key, value in values.items():
            if not is_set(section, key):
                config.set(section, key, str(value))
    for key, value in _REQUIRED.items():
        config.set("worker", key, str(value))
    # Luigi reads these from [core] itself, yet would warn that nothing does.
    luigi.interface.core.ignore_unconsumed |= {*_RPC, "rpc_retry_attempts", "rpc_connect_timeout"}
    logging.getLogger("luigi-interface").addFilter(_unreachable_once)
    logging.getLogger("luigi-interface").addFilter(plain_lines)


def _unreachable_once(record: logging.LogRecord) -> bool:
    """One plain line for a lost luigid, where Luigi has a traceback at each level that the error passes."""
    lost = bool(record.exc_info and isinstance(record.exc_info[1], luigi.rpc.RPCError))
    if lost and record.module == "retcodes":  # the `luigi` command's last word; `focus` says it in `execute`
        log.error("%s", LuigidDown())
    return not lost and record.msg != "Failed pinging scheduler"


@cache
def luigid_url() -> str | None:
    core = luigi.interface.core()
    return None if core.local_scheduler else core.scheduler_url or f"http://{core.scheduler_host}:{core.scheduler_port}"


@contextmanager
def scheduling_locally(wanted: bool) -> Iterator[None]:
    config = luigi.configuration.get_config()
    before = str(luigi.interface.core().local_scheduler)
    config.set("core", "local_scheduler", "True" if wanted else before)
    luigid_url.cache_clear()
    try:
        yield
    finally:
        config.set("core", "local_scheduler", before)
        luigid_url.cache_clear()


def keep_one_process() -> None:
    """The stages are strictly serial, and a fork would lose the lease's thread: more Luigi workers could only do harm."""
    if parser := CmdlineParser.get_instance():
        parser.known_args.workers = parser.known_args.core_workers = "1"
