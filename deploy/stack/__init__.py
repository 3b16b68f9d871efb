"""Kafka, Redis and Prometheus as plain processes on loopback, without root or Docker."""

from deploy.stack.errors import StackError
from deploy.stack.kafka import Kafka
from deploy.stack.ports import free_port
from deploy.stack.prometheus import Prometheus
from deploy.stack.redis import Redis, Sentinel

__all__ = ["Kafka", "Prometheus", "Redis", "Sentinel", "StackError", "free_port"]
