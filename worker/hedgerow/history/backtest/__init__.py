"""Running the engine over a history, and scoring the result."""
