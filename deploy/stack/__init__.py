"""Kafka, Redis, Prometheus and a schema registry as plain processes on loopback, without root or Docker."""

from deploy.stack.errors import StackError
from deploy.stack.kafka import Kafka, QuickKafka
from deploy.stack.ports import free_port
from deploy.stack.prometheus import Prometheus
from deploy.stack.redis import Redis, Sentinel
from deploy.stack.registry import Apicurio

__all__ = ["Apicurio", "Kafka", "Prometheus", "QuickKafka", "Redis", "Sentinel", "StackError", "free_port"]
