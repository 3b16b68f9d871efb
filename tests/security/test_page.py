"""The page on security works as it is written."""

import re

from tests.pages import blocks
from tests.security.test_secured import allow_a_worker
from tests.tutorial.reader import Reader

PAGE = "operator/secure.md"


def test_the_pages_settings_and_redis_rights_pass_doctor(secured, name, tmp_path, monkeypatch):
    (acl,) = (block.text for block in blocks(PAGE) if block.text.startswith("ACL SETUSER"))
    secured.add_redis_user(name, f"{name}:*", " ".join(re.findall(r"\+\S+", acl)))
    secured.add_kafka_user(name)
    allow_a_worker(secured, name)
    (tmp_path / "kafka").write_text(secured.kafka_password)
    (tmp_path / "redis").write_text(secured.redis_password)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEDGEROW_NAME", name)
    stand_ins = {
        "kafka.example.com:9093": secured.kafka.addresses["SASL_SSL"],
        "redis.example.com:6380": f"127.0.0.1:{secured.tls_port}",
        "/etc/hedgerow/ca.pem": str(secured.authority),
        "/run/secrets": str(tmp_path),
        '"hedgerow"': f'"{name}"',
    }
    with Reader(PAGE, stand_ins) as reader:
        reader.follow_page()
