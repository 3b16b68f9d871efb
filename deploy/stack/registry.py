"""One Apicurio schema registry, which keeps its schemas in memory."""

from pathlib import Path

from deploy.stack.ports import HOST, free_port
from deploy.stack.programs import SHORT_LIVED_JVM, install_once, java, maven, run_step
from deploy.stack.service import Service

VERSION = "3.3.3"
OLDEST_JAVA = 21


class Apicurio(Service):
    """Serves the REST API of Confluent's registry at `url`."""

    name = "Apicurio"
    ready_line = "Listening on"

    @property
    def url(self) -> str:
        return f"http://{self.address}/apis/ccompat/v7"

    def _prepare(self) -> list[str]:
        settings = {
            "quarkus.http.host": HOST,
            "quarkus.http.port": self.port,
            "quarkus.management.host": HOST,
            "quarkus.management.port": free_port(),
        }
        options = [f"-D{key}={value}" for key, value in settings.items()]
        return [java(OLDEST_JAVA), "-Xmx512M", *SHORT_LIVED_JVM, *options, "-jar", str(registry_jar())]


def registry_jar() -> Path:
    """The server's jar, fetched on first use."""
    return install_once(f"apicurio-{VERSION}", _fetch) / "quarkus-run.jar"


def _fetch(folder: Path) -> None:
    artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    maven("Apicurio", ["dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"], folder)
    [archive] = folder.glob("*.tar.gz")
    run_step("Unpacking Apicurio", ["tar", "-xzf", archive.name], folder)
    archive.unlink()
