"""`hedgerow backtest`: its settings, its output and its table, for every kind of forecast."""

import gzip
import io
import math
import os
import random
import subprocess
import sys

import pytest
from click.testing import CliRunner
from rich.console import Console

from hedgerow import Combiner
from hedgerow.cli.main import main
from hedgerow.cli.tables import horizons_table, learner_table
from hedgerow.events import limits

POINTS = "target,outcome,a,b,c\n1,2,1,2,6\n2,4,4,,8\n3,,1,2,4\n4,5,,,"
CLASSES = "target,outcome,expert,p_H,p_A\n1,H,a,0.8,0.2\n1,H,b,0.4,0.6\n2,A,a,0.5,0.5\n2,A,b,0.2,0.8"
QUANTILES = "target,outcome,expert,q0.9,q0.10,q0.5\n1,5,a,9,1,4\n1,5,b,11,3,6"


def table(result):
    return {" ".join(cells[:-4]): cells[-4:] for cells in map(str.split, result.stdout.splitlines()) if len(cells) > 4}


def test_every_round_with_advice_is_written_at_full_precision(backtest):
    result = backtest(POINTS, "--rule=mean")
    assert [(row["stream"], row["target"]) for row in result.rows] == [("default", target) for target in "123"]
    assert result.column() == pytest.approx([3, 6, 7 / 3], rel=1e-15)
    assert "1 outcome had no forecast" in result.stdout


def test_json_is_all_that_is_printed(backtest):
    (learner,) = backtest(POINTS, "--rule=mean", "--json").learners
    assert [learner[key] for key in ("stream", "rounds", "loss", "regret", "regret_bound")] == [
        "default",
        2,
        5,
        4,
        None,
    ]
    assert [learner["experts"]["b"][key] for key in ("rounds", "loss", "regret")] == [1, 0, 1]


def test_the_table_sets_each_rival_against_the_combination_on_its_own_rounds(backtest):
    rows = table(backtest(POINTS, "--rule=mean", "--loss=absolute"))
    assert rows["median"] == ["2", "1.0000", "1.5000", "+50.0%"]
    assert rows["c"] == ["2", "4.0000", "1.5000", "-62.5%"]
    assert float(rows["best fixed mix"][1]) < 1e-3


def test_class_probabilities_are_combined_under_log_loss(backtest):
    result = backtest(CLASSES, "--rule=bayes")
    assert list(result.rows[0]) == ["stream", "target", "p_H", "p_A"]
    assert result.column("p_H") == pytest.approx([0.6, 0.4])
    assert float(table(result)["mean"][1]) == pytest.approx(-math.log(0.6 * 0.65) / 2, rel=1e-4)


def test_one_probability_is_that_of_the_outcome_one(backtest):
    result = backtest("target,outcome,a,b\n1,1,0.8,0.4\n2,0,0.5,0.2", "--rule=bayes", "--loss=log")
    assert result.column() == pytest.approx([0.6, 0.4])
    assert float(table(result)["mean"][1]) == pytest.approx(-math.log(0.6 * 0.65) / 2, rel=1e-4)


def test_votes_are_compared_with_their_majority(backtest):
    rows = table(backtest("target,outcome,a,b,c\n1,0,1,0,0\n2,0,1,1,0", "--rule=halving", "--loss=zero_one"))
    assert rows["mean"][1] == rows["median"][1] == "0.50000"


def test_quantile_levels_come_from_the_file_unless_the_policy_has_its_own(backtest, refusal):
    result = backtest(QUANTILES, "--rule=mean")
    assert result.rows == [{"stream": "default", "target": "1", "q0.10": "2.0", "q0.5": "5.0", "q0.9": "10.0"}]
    assert float(table(result)["mean"][1]) == pytest.approx((0.3 + 0.5) / 3, rel=1e-4)
    assert list(backtest(QUANTILES, "--set=quantiles=[0.5]").rows[0]) == ["stream", "target", "q0.5"]
    assert "no column q0.25" in refusal(QUANTILES, "--set=quantiles=[0.25]")


def test_intervals_add_their_bounds(backtest):
    generator = random.Random(0)
    content = "target,outcome,a\n" + "".join(f"{t},{generator.gauss(0, 1)},0\n" for t in range(1500))
    result = backtest(content, "--set=intervals=[0.5, 0.975]")
    last = {name: float(value) for name, value in list(result.rows[-1].items())[2:]}
    assert sorted(last, key=last.get) == ["lo-97.5", "lo-50", "prediction", "hi-50", "hi-97.5"]
    assert "The 97.5% intervals held 9" in result.stdout


def test_rules_are_compared_in_one_run(backtest):
    result = backtest(POINTS, "--rule=mean,median", "--rule=hedge", "--set=hedge.eta=0.5", "--set", "hedge.prior.a=2")
    assert [row["rule"] for row in result.rows[::3]] == ["mean", "median", "hedge"]
    assert result.column()[3:6] == [2, 6, 2]
    assert result.column()[6:] == backtest(POINTS, "--rule=hedge", "--set=eta=0.5", "--set=prior={a=2}").column()
    assert {"combination (median)", "combination (hedge)"} <= table(result).keys()


def test_flags_are_laid_over_the_policy_that_matches(backtest, save):
    policies = """
        policy = [
            {streams = "votes/*", rule = "halving", loss = "zero_one"},
            {streams = "air/*", rule = "hedge", eta = 0.1, range = [0, 5], exclude = ["c"]},
        ]"""
    content, config = "stream,target,outcome,a,b,c\nair/1,1,2,1,9,4\nload,1,2,1,9,5", save(policies, ".toml")
    assert [one["rule"] for one in backtest(content, "--config", config, "--json").learners] == ["hedge", "auto"]
    result = backtest(content, "--config", config, "--rule=mean")
    assert result.column() == pytest.approx([3, 5])
    assert table(result)["mean"][1] == table(result)["mean"][2]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (POINTS, ["--rule=best"], "'best'"),
        (POINTS, ["--set=etta=1"], "etta"),
        (POINTS, ["--set=eta"], "KEY=VALUE"),
        (POINTS, ["--set=seed=1", "--set=seed=2"], "repeated"),
        (POINTS, ["--rule=fixed_share"], "eta"),
        (POINTS, ["--output=/no/such/folder/out.csv"], "no folder"),
        (POINTS, ["--rule=mean,median", "--set=median.loss=absolute"], "share their `loss`"),
        (POINTS, ["--rule=mean,median", "--set=median.timezone=Asia/Tokyo"], "share their `timezone`"),
        (POINTS, [f"--output={'x' * 300}/out.csv"], "too long"),
        (CLASSES, ["--loss=square"], "log or brier"),
        (QUANTILES, ["--loss=log"], "pinball"),
    ],
)
def test_a_wrong_setting_is_named(refusal, content, options, words):
    assert words in refusal(content, *options)


def test_the_history_is_never_overwritten(save):
    path = save(POINTS)
    result = subprocess.run(["hedgerow", "backtest", path, "--output", path], capture_output=True, text=True)
    assert (result.returncode, path.read_text()) == (1, POINTS)


def test_a_bad_forecast_is_reported_and_costs_no_other(backtest):
    result = backtest(CLASSES + "\n2,A,c,0.9,0.9", "--rule=mean")
    assert result.rows == backtest(CLASSES, "--rule=mean").rows
    assert all(words in result.stderr for words in ("1 event", "target 2", "'c'", "sum to 1.8"))
    assert table(result)["mean"][1] == table(result)["mean"][2]


def test_a_bad_outcome_is_reported_and_scores_nothing(backtest):
    result = backtest("target,outcome,a\n1,0,1\n2,2,1", "--loss=percentage")
    assert "target 1: an outcome of 0" in result.stderr
    assert table(result)["mean"][:2] == ["1", "0.50000"]


def test_a_backtest_in_which_all_advice_is_rejected_fails(refusal):
    assert "must be 1, 0 or -1" in refusal("target,outcome,a\n1,1,0.5", "--loss=zero_one", "--rule=halving")


def test_rounds_dropped_at_the_limit_are_reported_and_keep_their_predictions(backtest, tmp_path):
    (config := tmp_path / "hedgerow.toml").write_text('[[policy]]\nrule = "mean"\nopen_rounds = 20\n')
    content = "target,cutoff,outcome,a\n" + "".join(f"{t},0,1,{t}\n" for t in range(1, 24))
    result = backtest(content, f"--config={config}", "--json")
    assert "Dropped 3 rounds" in result.stderr
    assert result.column() == list(range(1, 24))
    rows = table(backtest(content, f"--config={config}"))
    assert rows["mean"][:2] == rows["a"][:2] and rows["mean"][0] == "20"


def test_names_stay_text(backtest):
    result = backtest('stream,target,horizon,outcome,[red]a,b\x1b[2J\n"=1+1,x",1,@h,0,1,2\n-5,1,-1,0,1,2', "--delay=1")
    assert [(row["stream"], row["horizon"]) for row in result.rows] == [("-5", "-1"), ("'=1+1,x", "'@h")]
    assert {"[red]a", r"b\x1b[2J"} <= table(result).keys()


def test_a_terminal_that_lacks_a_character_gets_it_spelled_out(save):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    path = save("target,outcome,régression\n1,1,2")
    assert rb"r\xe9gression" in subprocess.check_output(["hedgerow", "backtest", path], env=environment)


def test_a_learners_table_lists_its_experts_by_weight():
    combiner, console = Combiner("follow_the_leader"), Console(file=io.StringIO(), width=120)
    combiner.advise(1, {"[/poor]": 5.0, "good": 1.0}, stream="[bold]s", horizon=2)
    combiner.observe(1, 1.0, stream="[bold]s")
    console.print(learner_table(combiner.report("[bold]s", 2)))
    lines = [line.split() for line in console.file.getvalue().splitlines()]
    assert lines[0] == ["[bold]s", "at", "horizon", "2"]
    good, poor = (
        ["good", "1", "0", "4.0000", "4.0000", "100.0%"],
        ["[/poor]", "1", "16.000", "4.0000", "-12.000", "0.0%"],
    )
    assert lines.index(good) + 1 == lines.index(poor)


def printed(table):
    console = Console(file=io.StringIO(), width=80)
    console.print(table)
    return [line.split() for line in console.file.getvalue().splitlines()]


def test_a_learners_table_sets_each_expert_against_the_combination_on_its_own_rounds():
    combiner = Combiner("mean", loss="absolute")
    for target, forecasts in enumerate([{"always": 1.0, "once": 3.0}, {"always": 100.0}]):
        combiner.advise(target, forecasts)
        combiner.observe(target, 0.0)
    assert ["once", "1", "3.0000", "2.0000", "-1.0000", "50.0%"] in printed(learner_table(combiner.report()))


def test_a_streams_horizons_are_listed_by_their_length():
    horizons = ["90m", "12h", "1d", "168h"]
    combiner = Combiner("mean")
    for horizon in horizons:
        combiner.advise(1, {"a": 1.0}, horizon=horizon)
    lines = printed(horizons_table([combiner.report(horizon=horizon) for horizon in sorted(horizons)]))
    assert [line[0] for line in lines if line and line[0] in horizons] == horizons


def test_rules_that_nearly_tie_are_told_apart_and_the_better_is_named(backtest):
    result = backtest("target,outcome,a,b,c\n1,0,1,1,1.00003", "--rule=mean,median")
    assert table(result)["combination (median)"] == ["1", "1.00000", "1.00001", "+0.001%"]
    assert "Best rule: median" in result.stdout
    assert "Best rule" not in backtest("target,outcome,a,b\n1,0,1,2", "--rule=mean,median").stdout


def test_a_backtest_needs_no_data_frame_library(save, tmp_path):
    program = "import sys; sys.modules.update(pandas=None, polars=None); from hedgerow.cli.main import main; main()"
    output = tmp_path / "out.csv"
    subprocess.run([sys.executable, "-c", program, "backtest", save(POINTS), "--output", output], check=True)
    assert len(output.read_text().splitlines()) == 4


def test_a_round_dropped_for_its_class_is_scored_for_no_baseline(backtest):
    content = "target,horizon,outcome,expert,p_a,p_b,p_c\n1,1,c,x,.2,.8,\n1,2,c,x,.2,.3,.5\n2,1,a,x,.2,.8,"
    result = backtest(content, "--step=1", "--rule=mean")
    assert result.column("p_c") == [0, 0, 0.5]
    assert table(result)["mean"][:2] == ["2", f"{-math.log(0.5 * 0.2) / 2:.4f}"]


@pytest.mark.parametrize(
    ("setting", "row"),
    [
        ("median.range=[0, 3]", ["1", "0", "1.0000", ">+999%"]),
        ("mean.range=[0, 3]", ["1", "0", "0", "n/a"]),
        ('median.exclude=["a", "c"]', ["1", "0", "1.0000", ">+999%"]),
    ],
)
def test_rules_are_compared_over_the_rounds_that_both_scored(backtest, setting, row):
    result = backtest(POINTS, "--rule=mean,median", "--loss=absolute", "--set", setting)
    assert table(result)["combination (median)"] == row


@pytest.mark.parametrize(("rule", "filled"), [("mean", [True, False]), ("median", [False, True])])
def test_intervals_may_be_for_one_rule_alone(backtest, rule, filled):
    rows = backtest(POINTS, "--rule=mean,median", f"--set={rule}.intervals=[0.9]").rows
    assert [bool(row["lo-90"]) for row in rows[2::3]] == filled


def test_a_learner_with_more_experts_than_it_can_hold_has_no_best_mix(backtest):
    rows = "".join(f"{k // 600},1,e{k},{k % 3}\n" for k in range(limits.EXPERTS + 1))
    names = table(backtest("target,outcome,expert,value\n" + rows, "--rule=mean"))
    assert "median" in names and "best fixed mix" not in names


def test_streams_may_have_experts_of_their_own(backtest):
    rows = "".join(f"s{k % 4},1,0,e{k},{k}\n" for k in range(10))
    result = backtest("stream,target,outcome,expert,value\n" + rows, "--loss=absolute", '--set=exclude=["e9", "z"]')
    assert table(result)["mean"][:2] == ["4", "4.0000"]


def test_a_vast_change_leaves_room_for_the_names(backtest):
    assert table(backtest("target,outcome,a,b\n1,0,1e-40,2", "--rule=mean"))["a"][-1] == ">+999%"


def test_classes_keep_their_names_in_the_output(backtest):
    result = backtest('target,outcome,expert,p_a,p_A,"p_""b"",c"\n1,a,x,0.25,0.75,0', "--loss=brier", "--rule=mean")
    assert list(result.rows[0].items())[2:] == [("p_a", "0.25"), ("p_A", "0.75"), ('p_"b",c', "0.0")]


def test_no_input_is_overwritten_under_any_name(save, tmp_path):
    history, config = save(POINTS), save('name = "x"', ".toml")
    (tmp_path / "link").hardlink_to(history)
    (tmp_path / "loop").symlink_to("loop")
    for name, words in [("link", "overwritten"), (config.name, "overwritten"), ("loop", "cannot be written")]:
        arguments = ["backtest", history, "--config", config, "--output", tmp_path / name]
        assert words in CliRunner().invoke(main, list(map(str, arguments))).stderr
    assert (history.read_text(), config.read_text()) == (POINTS, 'name = "x"')


@pytest.mark.parametrize("name", ["out.csv.gz", "OUT.CSV.GZ"])
def test_an_output_is_gzipped_if_its_name_says_so(save, tmp_path, name):
    CliRunner().invoke(main, ["backtest", str(save("target,outcome,a\n1,1,2")), "--output", str(tmp_path / name)])
    assert gzip.decompress((tmp_path / name).read_bytes()) == b"stream,target,prediction\ndefault,1,2.0\n"
