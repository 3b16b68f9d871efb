"""The release's number. The package reads it from here, and scripts/build_schemas.py copies it to schemas/."""

VERSION = "0.3.0"
