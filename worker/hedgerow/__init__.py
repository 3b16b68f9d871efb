"""Hedgerow combines forecasts as they stream in."""
