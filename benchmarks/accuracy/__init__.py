"""How accurate the default rule is, on a folder of history files. See docs/accuracy.md."""
