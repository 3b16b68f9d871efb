"""The adapter for Redis.

`connection` turns a URL into a client of a server, a cluster or a Sentinel's primary, and explains its errors.
`store` lays out a deployment's keys, and reads and writes them. What the bytes mean is `hedgerow.storage`'s business.
"""
