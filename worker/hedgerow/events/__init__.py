"""The events that users send and read: their types, names, targets and limits, and their forms as bytes."""
