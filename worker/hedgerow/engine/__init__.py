"""Streams, rounds and outcomes: events in, predictions and changed records out."""
