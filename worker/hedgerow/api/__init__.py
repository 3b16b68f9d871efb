"""The Python API. `hedgerow` exports its names."""
