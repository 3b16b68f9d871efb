"""The backtest's report, as one page."""
