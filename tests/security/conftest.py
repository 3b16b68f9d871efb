"""A broker on SASL/SCRAM over TLS that enforces ACLs, and a Redis on TLS with a user of few rights."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import redis
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from deploy.stack import QuickKafka, Redis, free_port
from tests.deployment import eventually

# What docs/operator/secure.md says that a Redis user needs.
REDIS_RIGHTS = "+get +set +hget +hmget +hscan +hset +hdel +expire +persist +unlink +rename +eval +cluster|slots"


@dataclass
class Secured:
    kafka: QuickKafka
    redis: Redis
    authority: Path
    tls_port: int
    kafka_password = "kafka-S3CRET p@ss/#%41"
    redis_password = "redis-S3CRET@p/#?%41"

    def __post_init__(self):
        self.admin = AdminClient({"bootstrap.servers": self.kafka.address, "log_level": 2})

    def add_kafka_user(self, user):
        info = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        upsertion = UserScramCredentialUpsertion(user, info, self.kafka_password.encode())
        self.admin.alter_user_scram_credentials([upsertion])[user].result()
        eventually(lambda: not self.admin.describe_user_scram_credentials([user])[user].exception())

    def allow(self, user, kind, name, *operations):
        """A name that ends in * is a prefix."""
        pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
        resource = ResourceType[kind], name.removesuffix("*"), pattern
        bindings = [
            AclBinding(*resource, f"User:{user}", "*", AclOperation[operation], AclPermissionType.ALLOW)
            for operation in operations
        ]
        for created in self.admin.create_acls(bindings).values():
            created.result()
        # The controller has them now, and the broker, which enforces them, a moment later.
        granted = AclBindingFilter(*resource, f"User:{user}", "*", AclOperation.ANY, AclPermissionType.ALLOW)
        eventually(lambda: set(bindings) <= set(self.admin.describe_acls(granted).result()))

    def redis_tls(self, port):
        return redis_tls(self.authority.parent, port)

    def add_redis_user(self, user, keys, rights=REDIS_RIGHTS, server=None):
        client = redis.Redis("127.0.0.1", (server or self.redis).port, password=self.redis_password)
        client.execute_command("ACL", "SETUSER", user, "on", f">{self.redis_password}", f"~{keys}", *rights.split())


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "broker.pem").write_bytes(_pkcs8(issued.private_key_pem.bytes()) + issued.cert_chain_pems[0].bytes())
    properties = {
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (  # It takes unsigned tokens.
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        ),
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "60000",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(folder / "broker.pem"),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",  # The plain listener, on which the tests administer it and play its users.
    }
    tls = redis_tls(folder, port := free_port())
    with (
        QuickKafka(folder / "kafka", properties=properties, protocols=("SASL_SSL",)) as kafka,
        Redis(folder / "redis", arguments=[*tls, "--requirepass", Secured.redis_password]) as server,
    ):
        yield Secured(kafka, server, folder / "authority.pem", port)


def redis_tls(folder, port):
    pem, authority = str(folder / "server.pem"), str(folder / "authority.pem")
    files = ["--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", authority]
    return ["--tls-port", str(port), "--tls-auth-clients", "no", *files]


def _pkcs8(pem):
    """The only form of key that Kafka reads."""
    return load_pem_private_key(pem, None).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
