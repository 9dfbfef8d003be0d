"""Kafka does not tell its version, but the requests that a broker supports give it away."""

import logging
import re
from logging.handlers import BufferingHandler
from typing import Any

from confluent_kafka.admin import AdminClient

from pehra.kafka.clients import REQUEST_TIMEOUT_S, client_config
from pehra.settings import Settings

_DESCRIBE_LOG_DIRS = re.compile(r"ApiKey \S+ \(35\) Versions \d+\.\.(\d+)")
_SINCE_4_3 = 5


def is_4_3_or_later(settings: Settings) -> bool:
    """Of the broker that answers first. librdkafka shows what it supports only in its debug log."""
    logger, lines = logging.Logger("features"), BufferingHandler(100_000)
    logger.addHandler(lines)
    verbose: dict[str, Any] = {"debug": "feature", "log_level": 7, "logger": logger}
    admin = AdminClient(client_config(settings) | verbose)
    admin.list_topics(timeout=REQUEST_TIMEOUT_S)
    admin.poll(0)
    found = (_DESCRIBE_LOG_DIRS.search(line.getMessage()) for line in lines.buffer)
    return any(int(match[1]) >= _SINCE_4_3 for match in found if match)
