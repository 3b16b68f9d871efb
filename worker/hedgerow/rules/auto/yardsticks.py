"""Distances, in yardsticks. A yardstick is how far the median forecast usually is from the outcome."""

from typing import Final

UNUSUAL: Final = 3.0
SUSPECT: Final = 6.0
ABSURD: Final = 20.0
