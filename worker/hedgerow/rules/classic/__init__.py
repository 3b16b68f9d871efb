"""The rules of the literature, and the plain baselines.

Each has a file under the name that a policy gives it. The file names its paper, shows an example, and ends with a
`build(settings)` that returns the rule or raises `ConfigError`. Most rules are built on `exponential.py`.
"""
