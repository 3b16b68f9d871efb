"""One Prometheus server."""

import json
from collections.abc import Sequence
from pathlib import Path

from deploy.stack.programs import program
from deploy.stack.service import Service


class Prometheus(Service):
    """Scrapes `targets` ("host:port") as the job `hedgerow`, and evaluates `rule_files`, which may be patterns."""

    name = "Prometheus"
    ready_line = "Server is ready to receive web requests"

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        targets: Sequence[str] = (),
        rule_files: Sequence[Path] = (),
        interval: str = "1s",
    ) -> None:
        super().__init__(folder, port)
        self.targets = list(targets)
        self.rule_files = list(rule_files)
        self.interval = interval

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    def _prepare(self) -> list[str]:
        config = {
            "global": {"scrape_interval": self.interval, "evaluation_interval": self.interval},
            "rule_files": [str(path.resolve()) for path in self.rule_files],
            "scrape_configs": [{"job_name": "hedgerow", "static_configs": [{"targets": self.targets}]}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(config, indent=2, ensure_ascii=False))  # JSON is YAML
        return [
            program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]
