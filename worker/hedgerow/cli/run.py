import gc
import signal
import threading

import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@with_services
@click.option(
    "--listen",
    metavar="HOST:PORT",
    envvar="HEDGEROW_LISTEN",
    default="127.0.0.1:9464",
    show_default=True,
    help="Where to serve /metrics, /healthz and /readyz. Port 0 picks one.",
)
@click.option("--accept-loss", is_flag=True, help="Carry on, this once, where Kafka has lost unread input or state.")
def command(config: Config, listen: str, accept_loss: bool) -> None:
    """Run a worker."""
    stopping = threading.Event()
    for signal_ in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_, lambda *_: stopping.set())

    from hedgerow.cli.logs import configure_logs
    from hedgerow.observer import Observer
    from hedgerow.runtime.service import serve

    configure_logs()
    gc.set_threshold(200_000, 20, 100)  # State is many long-lived containers with no cycles among them.
    serve(config, Observer(), stopping.is_set, accept_loss)
