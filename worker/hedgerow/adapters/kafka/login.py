"""Logging in to Kafka: the user's token function, and what a refused login means.

A wrong password or OAuth client ends a worker, since only a person can fix it. A token is another matter: librdkafka
keeps asking for new ones, so a refusal of one token, or the lack of any, is waited out. So is any other refusal once
a login has worked. MSK says "Access denied" of an expired token as well as of a role with no rights, and Kafka refuses
a second login on one connection within a second.
"""

import pkgutil
import re
import threading
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError

from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.ports import UnavailableError

FAILURES = {KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED}

_LATEST_EXPIRY_S = 10**11  # In seconds this is the year 5138, and in milliseconds 1973.
_NO_TOKEN = re.compile("Failed to acquire SASL OAUTHBEARER token|OAuth token not set")
# RFC 6749, section 5.2. librdkafka passes on the endpoint's answer, and not its status.
_ENDPOINT_REFUSAL = re.compile("invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type")
# MSK says these while a role's session is being renewed, or the broker is busy. A new connection is then accepted.
_PASSING_REFUSAL = re.compile("Session too short|Cannot change principals|Too many connects|Internal error")
_WRONG_PASSWORD = re.compile("invalid (credentials|username)(?!.*OAUTHBEARER)", re.IGNORECASE)
# A local cause says nothing of the credentials: a connection dropped, or a request was waiting for its login.
_LOCAL_CAUSE = re.compile("Local: (Broker|Timed out|Authentication)")

has_worked = threading.Event()  # Set once Kafka has answered this process.


class TokenError(UnavailableError):
    """There is no token, or no login, that Kafka takes for now."""


class LoginError(HedgerowError):
    """The credentials are wrong."""


def token_function(name: str) -> Callable[[str], tuple[Any, ...]]:
    """The function that `oauth_cb` names. Its expiry may be in milliseconds, as AWS's signer gives it."""
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        function = None
    if not callable(function):
        raise ConfigError('[kafka]: oauth_cb must name a function that Python can import, as in "module:function"')

    def with_expiry_in_seconds(argument: str) -> tuple[Any, ...]:
        token, expiry, *rest = function(argument)
        return token, expiry / 1000 if expiry > _LATEST_EXPIRY_S else expiry, *rest

    return with_expiry_in_seconds


def refusal_in(text: str) -> TokenError | LoginError | None:
    """What librdkafka's words for a failed login mean. None if they say nothing of the credentials."""
    fix = "check the token endpoint, or oauth_cb"
    if _NO_TOKEN.search(text):
        if refusal := _ENDPOINT_REFUSAL.search(text):
            return LoginError(f"the OAuth endpoint refuses the login with {refusal[0]}: check sasl.oauthbearer.*")
        return TokenError(f"no OAuth token for Kafka: {fix} ({text})")
    if "invalid_token" in text:  # The last one is used until a new one comes.
        return TokenError(f"Kafka refuses the OAuth token, which may have expired: {fix} ({text})")
    if _PASSING_REFUSAL.search(text):
        return TokenError(f"Kafka refuses the login for now, and it will be tried again ({text})")
    if _LOCAL_CAUSE.search(text):
        return None
    if has_worked.is_set() and not _WRONG_PASSWORD.search(text):
        return TokenError(f"Kafka refuses a login that worked before: check its credentials and rights ({text})")
    if "Access denied" in text:
        return LoginError(f"Kafka refuses the login: check the IAM role's rights, and oauth_cb's region ({text})")
    return LoginError(f"Kafka refuses the login: check sasl.username, sasl.password and sasl.mechanism ({text})")
