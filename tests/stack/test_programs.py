import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from deploy.stack.programs import install_once


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_simultaneous_callers_share_one_finished_install():
    installs = []

    def install(folder):
        installs.append(folder)
        time.sleep(0.2)
        (folder / "program").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: (install_once("tool", install) / "program").read_text(), range(4)))
    assert seen == ["whole"] * 4
    assert len(installs) == 1


def test_an_interrupted_install_is_redone_from_nothing():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install_once("tool", interrupted)
    folder = install_once("tool", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()
