import gc
import re
import signal
import sys
import threading
from collections.abc import Callable

import click

from hedgerow import native
from hedgerow.cli.options import with_services
from hedgerow.config import Config


def _address(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", text.strip())
    if not match or int(match[3]) > 65535:
        raise click.BadParameter(f"{text!r} is not HOST:PORT: write it like 127.0.0.1:9464, 0.0.0.0:9464 or [::1]:9464")
    return match[1] or match[2], int(match[3])


def _on_stop(action: Callable[[], None]) -> None:
    for signal_ in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_, lambda *_: action())


@click.command()
@with_services
@click.option(
    "--listen",
    metavar="HOST:PORT",
    envvar="HEDGEROW_LISTEN",
    default="127.0.0.1:9464",
    show_default=True,
    callback=_address,
    help="Where to serve metrics, health checks and look-ups. Port 0 picks one.",
)
@click.option("--accept-loss", is_flag=True, help="Carry on, this once, where Kafka has lost unread input or state.")
@click.option(
    "--accept-policy-change",
    is_flag=True,
    envvar="HEDGEROW_ACCEPT_POLICY_CHANGE",
    help="Start even if policies discard learning or open rounds.",
)
def command(config: Config, listen: tuple[str, int], accept_loss: bool, accept_policy_change: bool) -> None:
    """Run a worker."""
    _on_stop(sys.exit)  # Until the worker joins its group, it has nothing to hand over.

    import structlog

    from hedgerow.adapters.redis.store import RedisStore
    from hedgerow.cli.logs import configure_logs
    from hedgerow.monitoring.monitor import Monitor
    from hedgerow.monitoring.server import listening
    from hedgerow.operations.policies import refuse_discards
    from hedgerow.service.serve import serve

    configure_logs()
    log = structlog.get_logger("hedgerow")
    if slowness := native.slowness():
        log.warning(slowness)
    gc.set_threshold(200_000, 20, 100)  # State is many long-lived containers with no cycles among them.
    sys.setswitchinterval(0.001)  # A write to Redis waits this long for the interpreter, some hundreds of times.
    monitor = Monitor(config.metrics)
    with listening(*listen, monitor, RedisStore(config)) as address:
        log.info("listening", address=address)
        if not accept_policy_change:
            refuse_discards(config, monitor)
        stopping = threading.Event()
        _on_stop(stopping.set)
        serve(config, monitor, stopping.is_set, accept_loss, accept_policy_change)
