"""The registry's credentials may come from variables and mounted files, as Kafka's and Redis's do."""

import pytest

from hedgerow.adapters.registry import Registry
from hedgerow.config import load_config


def configured(tmp_path, url, client=""):
    (path := tmp_path / "hedgerow.toml").write_text(f'[registry]\nurl = "{url}"\n[registry.client]\n{client}')
    return load_config(path).registry


@pytest.mark.parametrize(
    ("in_url", "client", "username"),
    [
        ("", "", "me"),
        ("old:old@", "", "me"),
        ("me@", "", ""),
        ("m%65:old@", "", ""),
        ("", '"basic.auth.user.info" = "me:old"', ""),
    ],
)
def test_variables_beat_the_file_and_reach_the_registry(registry, tmp_path, monkeypatch, in_url, client, username):
    registry.credentials = "me:S3:/@%41 CRET"
    (tmp_path / "secret").write_text("S3:/@%41 CRET\n")
    monkeypatch.setenv("HEDGEROW_REGISTRY_USERNAME", username)
    monkeypatch.setenv("HEDGEROW_REGISTRY_PASSWORD_FILE", str(tmp_path / "secret"))
    config = configured(tmp_path, registry.url.replace("//", f"//{in_url}"), client)

    assert Registry(config).register("subject", '"long"') == 1
    assert "CRET" not in repr(config)


def test_a_token_is_a_setting_of_the_client(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("S3CRET\n")
    monkeypatch.setenv("HEDGEROW_REGISTRY_BEARER_AUTH_TOKEN_FILE", str(tmp_path / "secret"))
    monkeypatch.setenv("HEDGEROW_REGISTRY_PORT", "tcp://registry:8081")  # As Kubernetes sets it.

    assert configured(tmp_path, "http://127.0.0.1:1").client == {"bearer.auth.token": "S3CRET"}


def test_a_password_alone_sets_up_no_registry(monkeypatch):
    monkeypatch.setenv("HEDGEROW_REGISTRY_PASSWORD", "S3CRET")

    assert load_config().registry is None
