"""From a URL to a client of one server, a cluster, or the primary that Sentinel names; and what its errors mean.

No message repeats the URL or a part of it: after a slip, any part may be the password.
"""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from hedgerow.config import RedisConfig
from hedgerow.errors import ConfigError

_TIMEOUT_S = 5
_SENTINEL_PORT = 26379
_SENTINEL_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#@]+)/(?P<service>[^/?#@]+)(?P<rest>.*)"
)


class Endpoint:
    """Redis's address and login. Making one raises `ConfigError` for a bad URL, and does not connect."""

    def __init__(self, config: RedisConfig) -> None:
        self._config = config
        self._sentinels: list[tuple[str, int]] = []
        url = config.url.strip()
        try:
            if parts := _SENTINEL_URL.fullmatch(url):
                self._sentinels = list(map(_sentinel_address, parts["hosts"].split(",")))
                self._service = unquote(parts["service"])
                url = parts.expand(r"\g<scheme>://\g<login>primary\g<rest>")
            self._options = _options(url, config)
        except (ValueError, TypeError, KeyError, redis.RedisError):
            raise ConfigError(
                "the Redis URL must look like redis://[USER:PASSWORD@]HOST:PORT/DB or "
                "redis+sentinel://HOST:PORT,HOST:PORT/SERVICE/DB, with rediss for TLS, and only redis-py's options "
                "after a `?`. Percent-encode the password, or give it in HEDGEROW_REDIS_PASSWORD"
            ) from None

    def connect(self) -> Any:
        """Return a redis-py client of the right kind. It may block to ask the server, and raises redis-py's errors."""
        if self._sentinels:
            return self._primary()
        server: Any = redis.Redis(**self._options)
        try:
            server.execute_command("CLUSTER", "SLOTS")  # Only the server can say whether it belongs to a cluster.
        except redis.ResponseError:
            return server
        server.close()
        return redis.RedisCluster(**_without(self._options, "db"), require_full_coverage=False)

    def _primary(self) -> Any:
        """Make a client whose every new connection asks the Sentinels where the primary is now."""
        options = _without(self._options, "host")
        login = {"username": self._config.sentinel_username, "password": self._config.sentinel_password}
        sentinels: Any = redis.Sentinel(self._sentinels, sentinel_kwargs=_without(options, "db") | login)
        return sentinels.master_for(self._service, **options)


def refusal(error: Exception) -> str | None:
    """Say what to fix, if only a person can fix this error. Returns None for an error that may pass."""
    text = str(error)
    if isinstance(error, MasterNotFoundError) and "AuthenticationError" in text:
        return "Redis's Sentinels refuse the login: check HEDGEROW_REDIS_SENTINEL_PASSWORD, and their user name"
    if isinstance(error, redis.AuthenticationError):
        return "Redis refuses the login: check the user name and the password"
    if isinstance(error, NoPermissionError):
        return "Redis denies this user a command or a key: `hedgerow doctor` lists what is missing"
    if re.search("(IP address|Hostname) mismatch", text):
        return (
            "Redis's certificate is for another host. Use its name in the URL, and have a cluster or Sentinel announce "
            "names (cluster-preferred-endpoint-type hostname, or sentinel announce-hostnames yes). Where they can only "
            "announce addresses, ?ssl_check_hostname=false accepts any certificate from the trusted authority"
        )
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return "Redis's certificate is not trusted: add ?ssl_ca_certs=PATH to the URL"
    if re.search("SELECT is not allowed|DB index is out of range", text):
        return "Redis has no database of that number, and a cluster has only one: end the URL with /0"
    if re.match("unknown command .GET", text):
        return "this is a Sentinel, and not Redis: write the URL like redis+sentinel://HOST:PORT,HOST:PORT/SERVICE"
    return None


def outage(error: Exception) -> str:
    """Describe an error that may pass, without any secret that its own text holds."""
    if isinstance(error, MasterNotFoundError):  # Its own text shows the clients' settings.
        return "Redis: no Sentinel names a working primary: check that they are up, and the service's name in the URL"
    # A server that does not know a command repeats its arguments, and those of a login hold the password.
    return f"Redis: {str(error).partition(', with args beginning')[0]}"


def _sentinel_address(text: str) -> tuple[str, int]:
    address = urlsplit(f"//{text}")
    if not address.hostname:
        raise ValueError
    return address.hostname, address.port or _SENTINEL_PORT


def _options(text: str, config: RedisConfig) -> dict[str, Any]:
    url = urlsplit(text)
    given = dict[str, Any](parse_url(text))  # type: ignore[no-untyped-call]
    if "@" in url.path + url.fragment + url.query.partition("=")[0]:
        raise ValueError
    if url.scheme == "unix":
        given["unix_socket_path"] = given.pop("path")
    elif not url.hostname or not re.fullmatch(r"/?\d*/?", url.path):
        raise ValueError
    given.pop("connection_class", None)
    given |= {key: value for key in ("username", "password") if (value := getattr(config, key))}
    options = {"socket_timeout": _TIMEOUT_S, "socket_connect_timeout": _TIMEOUT_S / 5, **given}
    options |= {"ssl": url.scheme == "rediss", "retry": Retry(NoBackoff(), 1)}
    redis.Redis(**options).connection_pool.make_connection()  # Checks the options, and does not connect.
    return options


def _without(options: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != name}
