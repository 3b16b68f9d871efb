"""Real forecasts to try Hedgerow on."""
