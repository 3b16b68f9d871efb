"""History files: reading them, backtesting on them and reporting the result."""
