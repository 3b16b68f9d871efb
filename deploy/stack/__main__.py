"""The commands behind `make up`, `make down` and `make demo`."""

import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from deploy.stack import Kafka, Prometheus, QuickKafka, Redis, StackError, pidfile
from deploy.stack.service import STOP_TIMEOUT_S, Service

ROOT = Path(__file__).resolve().parents[2]
RULE_FILES = ROOT / "deploy" / "prometheus" / "*.rules.yml"
WORKER = "127.0.0.1:9464"
PORT = click.IntRange(1, 65535)

folder_option = click.option(
    "--folder", type=click.Path(path_type=Path), default=ROOT / ".stack", help="Where data, logs and pids are kept."
)


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Run Kafka, Redis and Prometheus on loopback."""
    # Each of these unwinds the stack, so that clean-up runs.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


@main.command()
@folder_option
@click.option("--kafka-port", type=PORT, default=9092, envvar="KAFKA_PORT", show_envvar=True)
@click.option("--redis-port", type=PORT, default=6379, envvar="REDIS_PORT", show_envvar=True)
@click.option("--prometheus-port", type=PORT, default=9090, envvar="PROMETHEUS_PORT", show_envvar=True)
def up(folder: Path, kafka_port: int, redis_port: int, prometheus_port: int) -> None:
    """Start the services that are not running, and leave them running."""
    services = [
        Kafka(folder / "kafka", kafka_port),
        Redis(folder / "redis", redis_port),
        Prometheus(folder / "prometheus", prometheus_port, targets=[WORKER], rule_files=[RULE_FILES], interval="5s"),
    ]
    missing = [service for service in services if not service.pid]
    try:
        _start_all_or_none(missing)
    except (StackError, OSError) as error:
        raise click.ClickException(str(error)) from error
    for service in services:
        note = "" if service in missing else "  (already running)"
        click.echo(f"{service.name:<11}{(service.folder / 'address').read_text()}{note}")


def _start_all_or_none(services: list[Service]) -> None:
    for service in services:
        service.check_ports()
    with ExitStack() as undo:
        for service in services:
            undo.callback(service.start(detach=True).stop)
            (service.folder / "address").write_text(service.address)
        undo.pop_all()


@main.command()
@folder_option
def down(folder: Path) -> None:
    """Stop what `up` started. The data stays."""
    running = [path for path in sorted(folder.glob("*/pid")) if pidfile.holder(path)]
    for path in running:
        pidfile.end(path, STOP_TIMEOUT_S)
        click.echo(f"Stopped {path.parent.name}")
    if not running:
        click.echo("Nothing is running.")


@main.command()
def demo() -> None:
    """Run `hedgerow demo` on a Kafka and a Redis of its own, or embedded where they cannot be had."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hedgerow-demo-")))
        click.echo("Starting Kafka and Redis...", err=True)
        try:
            redis = cleanup.enter_context(Redis(folder / "redis"))
            kafka = cleanup.enter_context(QuickKafka(folder / "kafka"))
            options = ["--kafka", kafka.address, "--redis", redis.url]
        except (StackError, OSError) as error:
            click.echo(f"{error}\nKafka and Redis cannot be had here, so the demo runs embedded.", err=True)
            options = []
        sys.exit(_run_in_foreground(["hedgerow", "demo", *options]))


def _run_in_foreground(command: list[str]) -> int:
    with subprocess.Popen(command) as process:
        try:
            return process.wait()
        finally:
            # Ctrl-C reaches the command too. Let it finish its own clean-up while the services still run.
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()


if __name__ == "__main__":
    main()
