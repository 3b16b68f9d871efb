import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from hedgerow.cli.options import with_services
from hedgerow.config import load_config
from hedgerow.errors import ConfigError


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "hedgerow.toml").write_text(text)
        return path

    return write


def test_flags_beat_variables_which_beat_the_file(write):
    @click.command()
    @with_services
    def show(config):
        click.echo(f"{config.name} {config.kafka_settings['bootstrap.servers']} {config.redis.url}")

    path = write('name = "file"\n[kafka]\n"bootstrap.servers" = "file:1"\n[redis]\nurl = "redis://file"')
    variables = {"HEDGEROW_CONFIG": str(path), "HEDGEROW_NAME": "variable", "HEDGEROW_KAFKA": "variable:1"}
    assert CliRunner().invoke(show, ["--name", "flag"], env=variables).output == "flag variable:1 redis://file\n"


def test_topics_take_the_name_unless_overridden(write):
    topics = load_config(write('[topics]\ndead-letters = "errors"'), name="grid").topics
    assert (topics.advice, topics.dead_letters) == ("grid.advice", "errors")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('nmae = "x"', "nmae"),
        ("[[policy]]\nwiat = 3", "wiat"),
        ('[[policy]]\nwait = "soon"', "'soon' is not a duration"),
        ('[[policy]]\ntimezone = "Mars/Olympus"', "Mars/Olympus"),
        ("[[policy]]\nrange = [2, 1]", "range"),
        ('[[policy]]\nloss = "pinball"', "tau"),
        ('[kafka]\n"enable.auto.commit" = true', "enable.auto.commit"),
        ('[kafka]\n"topic.acks" = 1', "topic.acks"),
        ('[kafka]\nerror_cb = "print"', "error_cb"),
        ('[kafka]\n"default.topic.config" = "x"', "default.topic.config"),
        ('[topics]\nadvice = "x"\noutcomes = "x"', "same name"),
        ('name = "a b"', "name"),
        ("name = ", "hedgerow.toml"),
    ],
)
def test_a_mistake_is_named(write, text, named):
    with pytest.raises(ConfigError, match=named):
        load_config(write(text))


def test_help_imports_nothing_heavy():
    heavy = "{'numpy', 'duckdb', 'confluent_kafka', 'redis'}"
    script = "import sys; from hedgerow.cli.main import main; main(['--help'], standalone_mode=False)"
    script += f"; print({heavy} & set(sys.modules))"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "backtest" in output
    assert output.endswith("set()\n")


def test_the_flag_beats_the_brokers_under_their_other_name(write):
    path = write('[kafka]\n"metadata.broker.list" = "file:1"')
    assert load_config(path).kafka_settings == {"bootstrap.servers": "file:1"}
    assert load_config(path, kafka="flag:1").kafka_settings == {"bootstrap.servers": "flag:1"}
