"""A client for a running deployment. It does not import numpy."""

from hedgerow.client.client import Client
from hedgerow.client.sender import DeliveryError

__all__ = ["Client", "DeliveryError"]
