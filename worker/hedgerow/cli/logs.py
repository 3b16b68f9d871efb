"""Logs: one JSON object a line on standard error, or plain lines on a terminal."""

import logging
import sys

import structlog


def configure_logs(level: int = logging.INFO) -> None:
    stamp = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso")]
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=stamp))  # type: ignore[arg-type]
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("hedgerow").setLevel(level)
    structlog.configure(
        [structlog.stdlib.filter_by_level, *stamp, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],  # type: ignore[list-item]
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
