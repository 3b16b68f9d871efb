import math
import random

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from examples.compress import FIXED_OVERHEAD_BITS, OVERHEAD_BITS_PER_BYTE, Mixture, compress, decompress, main

PROSE = b"A forecaster tries a combiner on last year's file before she trusts it with next year's. " * 12


def bits_alone(model, data):
    bits = 0.0
    for byte in data:
        bits -= math.log2(model.predict()[byte])
        model.learn(byte)
    return bits


def check(data):
    archive, reported = compress(data)
    assert decompress(archive) == data
    alone = {name: bits_alone(model, data) for name, model in Mixture().models.items()}
    assert reported == pytest.approx(alone)
    overhead = FIXED_OVERHEAD_BITS + OVERHEAD_BITS_PER_BYTE * len(data)
    assert 8 * len(archive) <= min(alone.values()) + math.log2(len(alone)) + overhead
    return min(alone, key=alone.get)


@pytest.mark.parametrize(
    ("data", "best"),
    [
        (random.Random(0).randbytes(1000), "nearly uniform"),
        (bytes(random.Random(0).choices(range(40), k=1000)), "order 0"),
        (bytes(range(0, 250, 25)) * 5 + PROSE, "order 2"),
        (bytes(1000) + bytes(range(256)), None),
    ],
    ids=["noise", "letters", "prose", "surprise"],
)
def test_the_size_is_within_log_k_bits_of_the_best_model(data, best):
    assert check(data) == best or best is None


@settings(max_examples=25)
@given(st.binary(max_size=40))
def test_any_bytes_survive_the_round_trip(data):
    check(data)


def test_the_coder_is_given_the_bayes_mixture():
    """The product of the mixture's probabilities is the mean of the models' products."""
    mixture, given_to_bytes = Mixture(), []
    for byte in PROSE[:100]:
        mixture.step(lambda distribution, byte=byte: given_to_bytes.append(distribution[0, byte]) or byte)
    likelihoods = [-bits_alone(model, PROSE[:100]) for model in Mixture().models.values()]
    assert np.log2(given_to_bytes).sum() == pytest.approx(np.logaddexp2.reduce(likelihoods) - 2)


def test_the_program_restores_a_file_and_harms_none(tmp_path):
    def run(command, source, target):
        return CliRunner().invoke(main, [command, str(tmp_path / source), str(tmp_path / target)])

    (tmp_path / "original").write_bytes(PROSE[:200])
    assert run("pack", "original", "packed").exit_code == run("unpack", "packed", "copy").exit_code == 0
    assert (tmp_path / "copy").read_bytes() == PROSE[:200]
    assert "must be a new file" in run("pack", "copy", "original").output
    (tmp_path / "astray").symlink_to("no/such/folder")
    assert "cannot be written" in run("unpack", "packed", "astray").output
    (tmp_path / "cut").write_bytes((tmp_path / "packed").read_bytes()[:-1])
    for source in ("original", "cut"):
        assert "not a packed file, or it is damaged" in run("unpack", source, "nothing").output
    assert not (tmp_path / "nothing").exists()
