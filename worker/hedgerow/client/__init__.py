"""A client for a running deployment. It imports neither numpy nor numba."""

from hedgerow.client.client import Client
from hedgerow.client.sender import DeliveryError

__all__ = ["Client", "DeliveryError"]
