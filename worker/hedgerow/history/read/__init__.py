"""Reading history files and frames."""
