"""How accurate the default rule is, on a folder of history files. See docs/background/accuracy.md."""
