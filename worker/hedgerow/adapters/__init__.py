"""The implementations of `hedgerow.ports`, through which a worker reaches the world.

`kafka` and `redis` talk to the real services, and `memory` imitates both for the demo and the simulation. `registry` is
the schema registry, whose client is optional, so `codecs` imports it only where the configuration names one.

An adapter turns its library's errors into two kinds. `UnavailableError` means that trying again may help. Any other
`HedgerowError` says what a person must fix.
"""
