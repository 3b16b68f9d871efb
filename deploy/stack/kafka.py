"""One Apache Kafka node, both broker and controller."""

import base64
import hashlib
import logging
import os
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from confluent_kafka import KafkaException, Producer

from deploy.stack.errors import StackError
from deploy.stack.ports import HOST, free_port
from deploy.stack.programs import SHORT_LIVED_JVM, install_once, java, maven, run_step
from deploy.stack.service import START_TIMEOUT_S, Service

POM = Path(__file__).with_name("pom.xml")

# Only what one node needs. Timeouts, sweeps and the rebalance delay keep Kafka's defaults, since recovery time rests
# on them. Topics are not created on first use, so that a missing one shows.
SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "auto.create.topics.enable": "false",
}

# For brokers that measure nothing: an empty group takes its first member at once, not after 3 s.
QUICK_GROUPS = {"group.initial.rebalance.delay.ms": "0"}


class Kafka(Service):
    """A broker that serves plain text at `address`.

    `properties` override the broker's settings. Each of `protocols`, such as "SASL_SSL", adds a listener of that name
    on a free port, at `addresses[protocol]`.
    """

    name = "Kafka"
    ready_line = "Kafka Server started"
    defaults: ClassVar[Mapping[str, str]] = SINGLE_NODE
    jvm_options: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        properties: Mapping[str, str] | None = None,
        protocols: tuple[str, ...] = (),
    ) -> None:
        super().__init__(folder, port)
        self.properties = dict(properties or {})
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self._listeners = {"PLAINTEXT": self.port} | {name: free_port() for name in ("CONTROLLER", *protocols)}

    @property
    def addresses(self) -> dict[str, str]:
        return {name: f"{HOST}:{port}" for name, port in self._listeners.items()}

    @property
    def ports(self) -> list[int]:
        return list(self._listeners.values())

    def _prepare(self) -> list[str]:
        lines = (f"{key}={value}\n" for key, value in self._settings().items())
        (self.folder / "server.properties").write_text("".join(lines))
        jvm = [java(), "-Xmx1G", *self.jvm_options, "-Djava.net.preferIPv4Stack=true", "-cp", str(broker_jars() / "*")]
        if not (self.folder / "data" / "meta.properties").exists():
            arguments = ["format", "--config=server.properties", f"--cluster-id={self.cluster_id}"]
            run_step("Formatting Kafka's storage", [*jvm, "kafka.tools.StorageTool", *arguments], self.folder)
        return [*jvm, "-Dlog4j2.level=INFO", "kafka.Kafka", "server.properties"]

    def _settings(self) -> dict[str, str]:
        listeners = {name: f"{name}://{address}" for name, address in self.addresses.items()}
        advertised = [listener for name, listener in listeners.items() if name != "CONTROLLER"]  # Kafka 3.9 refuses it.
        protocols = {name: name for name in self._listeners} | {"CONTROLLER": "PLAINTEXT"}
        return {
            **self.defaults,
            # A static quorum is not written into the data, so the controller's port may differ at the next start.
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(advertised),
            "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
            **self.properties,
        }

    def _warm_up(self) -> None:
        """The transaction log is created, or loaded, only after the broker calls itself started."""
        quiet = logging.Logger("kafka-probe")
        quiet.addHandler(logging.NullHandler())
        probe = Producer({"bootstrap.servers": self.address, "transactional.id": "stack-probe", "logger": quiet})
        try:
            probe.init_transactions(START_TIMEOUT_S)
        except KafkaException as error:
            raise StackError(f"Kafka started but serves no transactions: {error}. See {self.log}.") from error


class QuickKafka(Kafka):
    """A broker for tests and the demo, which live for minutes and measure nothing. It starts on half the CPU time."""

    defaults: ClassVar[Mapping[str, str]] = {
        **SINGLE_NODE,
        **QUICK_GROUPS,
        "log.cleaner.dedupe.buffer.size": str(8 * 2**20),  # Or 128 MB are allocated at the start.
    }
    jvm_options = SHORT_LIVED_JVM


def broker_jars() -> Path:
    """The folder of the jars that pom.xml names, fetched on first use. KAFKA_VERSION chooses another release."""
    pom = POM.read_text()
    if version := os.environ.get("KAFKA_VERSION"):
        pom = re.sub(r"(kafka_2.13</artifactId>\s*<version>)[^<]+", rf"\g<1>{version}", pom)

    def fetch(folder: Path) -> None:
        (folder / "pom.xml").write_text(pom)
        maven("Kafka", ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=libs"], folder)

    return install_once(f"kafka-{hashlib.sha256(pom.encode()).hexdigest()[:12]}", fetch) / "libs"
