"""The learning rules and losses: arrays in, arrays out."""
