"""The report in a real browser. Any script error, console message or request for another file fails a test."""

import html
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.history.test_command import CLASSES, QUANTILES
from tests.past.desk import Desk

HOSTILE = [
    "</script><!--<img src=x>",
    '<a href="//x">x</a>',
    "<b>&amp;%{y}$x$#a=1",
    "__proto__",
]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("HEDGEROW_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "install Chromium (apt-get install chromium), or name a browser in HEDGEROW_TEST_BROWSER"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens the test's report.html. Keywords describe the device, as for Playwright's pages."""
    path = tmp_path / "report.html"
    pages = []
    trouble = []

    def open_it(**device):
        page = browser.new_page(**{"viewport": {"width": 1500, "height": 2400}, "offline": True} | device)
        pages.append(page)
        page.set_default_timeout(120_000)
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request))
        page.goto(path.as_uri())
        return page

    yield open_it
    for page in pages:
        page.close()
    assert not trouble


@pytest.fixture
def open_report(open_page, backtest, tmp_path):
    """Backtests a file's content and opens its report."""

    def open_it(content, *options, **device):
        backtest(content, "--report", tmp_path / "report.html", *options)
        return open_page(**device)

    return open_it


def history(streams, horizons, experts, size):
    generator = np.random.default_rng(0)
    times = pd.date_range("2026-01-01", periods=size, freq="h")
    frame = pd.MultiIndex.from_product([streams, horizons, times], names=["stream", "horizon", "target"]).to_frame()
    frame["cutoff"] = frame.target - pd.Timedelta(hours=1)
    frame["outcome"] = 100 + frame.target.dt.hour
    for expert in experts:
        frame[expert] = frame.outcome + generator.normal(size=len(frame))
    return frame.to_csv(index=False)


def hover(page, section):
    page.locator(f"#{section} .nsewdrag").scroll_into_view_if_needed()
    box = page.locator(f"#{section} .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
    page.wait_for_selector(f"#{section} .hoverlayer .legendtext")
    return page.locator(f"#{section} .hoverlayer").text_content()


def shown(page):
    return [section.get_attribute("id") for section in page.locator("section:visible").all()]


def traces(page, section, chart=0):
    """What Plotly was given to draw, by each trace's name."""
    drawn = page.locator(f"#{section} figure").nth(chart).evaluate("(figure) => figure.data")
    return {html.unescape(trace["name"]): trace for trace in drawn}


def rows(page, section):
    """Each row's cells, by its first."""
    cells = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.innerText.replaceAll('\\u00a0', ' ')))"
    return {first: rest for first, *rest in page.locator(f"#{section} tbody tr").evaluate_all(cells)}


def numbers_in(cells):
    return [float(text.replace(",", "")) for text in re.findall(r"-?[\d,.]+", " ".join(cells))]


def test_every_section_is_drawn_and_names_stay_text(open_report):
    page = open_report(history(HOSTILE, HOSTILE, HOSTILE, 30), "--worth", "--set=intervals=[0.5]")
    assert set(page.locator("tr.stream td:first-child").all_text_contents()) == set(HOSTILE)
    page.locator("tr.stream").first.click()
    assert shown(page) == [section.get_attribute("id") for section in page.locator("section:not(#open)").all()]
    assert set(page.locator("#weights .legendtext").all_text_contents()) == set(HOSTILE)
    assert set(page.locator("#by-horizon .xtick").all_text_contents()) == set(HOSTILE)
    for text in (hover(page, "weights"), *page.locator("#scores, #worth, #worst").all_text_contents()):
        assert all(name in text for name in HOSTILE)
    page.locator("tr.horizon").last.click()
    assert page.locator("#scores h2").text_content().endswith(", horizon __proto__")
    page.reload()
    assert page.locator("#scores h2").text_content().endswith(", horizon __proto__")
    assert page.locator("body :is(img, a[href], b)").count() == 0
    assert page.locator("body script").count() == 3


def test_a_chart_zooms_and_tells_its_values(open_report):
    page = open_report(history(["load"], [1], ["a", "b"], 300))
    assert "outcome" in hover(page, "forecasts")
    x_range = "document.querySelector('#forecasts figure').layout.xaxis.range"
    before = page.evaluate(x_range)
    box = page.locator("#forecasts .nsewdrag").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    page.wait_for_selector("#forecasts .zoombox", state="detached")
    after = page.evaluate(x_range)
    assert before[0] < after[0] < after[1] < before[1]
    assert page.get_by_role("group", name="Rounds shown").get_by_role("button").all_text_contents() == [
        "Last 50",
        "Last 250",
        "All 300",
    ]
    page.get_by_role("button", name="All 300 rounds").press("Enter")
    assert page.locator(":focus").text_content() == "All 300"
    assert page.locator("#forecasts p").text_content().startswith("Every round.")


def test_a_thousand_streams_can_be_searched_and_sorted(open_report):
    page = open_report(history([f"s{i}" for i in range(1000)], [1], ["a", "b"], 3))
    names = page.locator("tr.stream td:first-child")
    assert names.count() == 100
    page.get_by_role("button", name="Stream", exact=True).click()
    page.get_by_label("Find a stream").fill("s99")
    assert names.all_text_contents() == ["s99", *(f"s99{i}" for i in range(10))]
    names.last.click()
    assert page.locator("#scores h2").text_content() == "s999, horizon 1"
    assert "forecasts" in shown(page)
    assert page.locator("#unfound").text_content() == ""
    page.get_by_label("Find a stream").fill("<none>")
    assert page.get_by_role("status").text_content() == 'No stream\'s name contains "<none>".'
    page.reload()
    assert page.locator("#scores h2").text_content() == "s999, horizon 1"
    expect(page.locator("tr[aria-current=true]")).to_be_in_viewport()


@pytest.mark.parametrize(("content", "quantity"), [(CLASSES, "P(H)"), (QUANTILES, "Quantile 0.5")])
def test_probabilities_and_quantiles_are_drawn(open_report, content, quantity):
    page = open_report(content)
    assert page.locator("#forecasts .trace").count() >= 3
    assert quantity in page.locator("#worst").text_content()


def test_a_history_with_no_outcome_has_a_page(open_report):
    assert "nothing to score" in open_report("target,outcome,a\n1,,1").locator("main").text_content()


def uneven_history():
    """The expert `local` is the best where it forecasts, but skips the large stream. `brief` is perfect, and rare."""
    generator = np.random.default_rng(0)
    times = pd.date_range("2026-01-01", periods=30, freq="8h")
    keys = {"stream": ["large", "small", "tiny"], "horizon": ["168h", "1h", "12h"], "target": times}
    frame = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
    size = frame.stream.map({"large": 100, "small": 2, "tiny": 1})
    frame["cutoff"] = frame.target - pd.to_timedelta(frame.horizon)
    frame["outcome"] = size * (100 + frame.target.dt.hour)
    for expert, error in {"a": 3, "b": 4, "local": 1}.items():
        frame[expert] = frame.outcome + size * generator.normal(0, error, len(frame))
    frame["local"] = frame.local.where(frame.stream != "large")
    frame["brief"] = frame.outcome.where(frame.target < times[3])
    return frame


def with_errors(frame, tmp_path):
    """The frame with each forecaster's errors in place of its forecasts. `ours` are the last backtest's."""
    frame = frame.merge(
        pd.read_csv(tmp_path / "predictions.csv").assign(target=lambda rows: pd.to_datetime(rows.target.str[:-1]))
    )
    frame = frame.rename(columns={"prediction": "ours"}).assign(mean=frame[["a", "b", "local", "brief"]].mean(axis=1))
    return frame.assign(**{name: frame[name] - frame.outcome for name in ("a", "b", "local", "brief", "mean", "ours")})


def rmse(errors):
    return (errors**2).mean() ** 0.5


def test_every_comparison_is_over_the_same_rounds_and_shows_both_figures(open_report, tmp_path):
    page = open_report(uneven_history().to_csv(index=False), "--rule=mean")
    errors = with_errors(uneven_history(), tmp_path)
    shared = errors.dropna(subset="local")
    pair = shared[["local", "ours"]]

    rounds, theirs, ours, change, *further = rows(page, "scores")["local best expert"]
    assert numbers_in([rounds, theirs, ours]) == pytest.approx([180, *rmse(pair)], rel=1e-4)
    assert change == f"{rmse(pair.ours) / rmse(pair.local) - 1:+.1%}"
    mape = 100 * pair.abs().div(shared.outcome, axis=0).mean()
    assert numbers_in(further) == pytest.approx([*pair.abs().mean(), *mape, *pair.mean()], rel=5e-3)
    assert rows(page, "ranking")["All streams"][2] == f"{change}\n{ours} vs {theirs}"

    for section, place in [("by-horizon", pd.to_timedelta(errors.horizon)), ("by-hour", errors.target.dt.hour)]:
        assert page.locator(f"#{section} h3").all_text_contents() == [
            "Against the mean, over all 270 rounds",
            "Against the best expert, local, over its 180 rounds",
        ]
        for chart, (rival, column, chosen) in enumerate([("mean", "mean", errors), ("best expert", "local", shared)]):
            lines = {name: trace["y"] for name, trace in traces(page, section, chart).items()}
            assert lines == {
                "combination": pytest.approx(chosen.ours.groupby(place).agg(rmse).tolist(), rel=1e-5),
                rival: pytest.approx(chosen[column].groupby(place).agg(rmse).tolist(), rel=1e-5),
            }
    assert page.locator("#by-horizon figure").first.locator(".xtick").all_text_contents() == ["1h", "12h", "168h"]


def test_the_regret_is_to_the_tables_best_expert_and_the_weights_are_those_that_were_used(open_report, tmp_path):
    page = open_report(uneven_history().to_csv(index=False), "--rule=ml_poly", "--weights", tmp_path / "weights.csv")
    errors = with_errors(uneven_history(), tmp_path).query("stream == 'small'")
    weights = pd.read_csv(tmp_path / "weights.csv").query("stream == 'small'").fillna(0)
    colours = []
    for name, horizons in [("small", ["1h", "12h", "168h"]), ("horizon 12h", ["12h"]), ("horizon 168h", ["168h"])]:
        page.get_by_role("cell", name=re.compile(f"{name}$")).click()
        assert "local best expert" in rows(page, "scores")
        assert "The best expert is local." in page.locator("#regret p").text_content()
        chosen = errors[errors.horizon.isin(horizons)]
        regret = (chosen.ours**2 - chosen.local**2).groupby(chosen.target).sum().cumsum()
        assert traces(page, "regret")["against the best expert"]["y"] == pytest.approx(regret.tolist(), rel=1e-5)

        used = weights[weights.horizon == horizons[0]]
        drawn = traces(page, "weights")
        for expert, trace in drawn.items():
            assert [time[:19] + "Z" for time in trace["x"]] == used.target.tolist()
            assert trace["y"] == pytest.approx(used[expert].tolist(), abs=5.1e-4)
        colours.append({expert: trace["fillcolor"] for expert, trace in drawn.items()})
    assert colours[0] == colours[1] == colours[2] and len(set(colours[0].values())) == 4

    page.go_back()
    expect(page.locator("#scores h2")).to_have_text("small, horizon 12h")
    page.reload()
    assert page.locator("#scores h2").text_content() == "small, horizon 12h"


def test_an_expert_keeps_its_colour_where_another_leads(open_report):
    lines = [f"{t},{t - h},{h},0,{h - 1},{2 - h}" for h in (1, 2) for t in range(9)]
    page = open_report("\n".join(["target,cutoff,horizon,outcome,a,b", *lines]), "--rule=follow_the_leader")
    colours = []
    for row in page.locator("tr.horizon").all():
        row.click()
        colours.append({name: trace["fillcolor"] for name, trace in traces(page, "weights").items()})
    assert colours[0] == colours[1]


def test_figures_keep_the_digits_that_matter(open_report):
    lines = [f"{t},12345678.25,12345678.25,12345842.59496,12345842.59496,12345842.596" for t in range(5)]
    page = open_report(
        "\n".join(["target,outcome,perfect,b,c,d", *lines]), "--rule=mean,median", "--set=exclude=['perfect']"
    )
    assert "12,345,678.2" in hover(page, "forecasts") and "12,345,842.6" in hover(page, "forecasts")
    assert "the outcome was 12,345,678.2" in page.locator("#worst summary").first.text_content()
    scores = rows(page, "scores")
    assert scores["combination (median) best rule"][1:5] == ["164.3450", "164.3453", "+0.0002%", "164.34"]

    page = open_report("target,outcome,perfect,b\n1,0.3,0.30000000000000004,1\n2,1,1,2", "--rule=mean")
    assert rows(page, "scores")["perfect best expert"][3] == ">+999%"


@pytest.mark.parametrize(
    ("spelling", "step", "middle", "worst"),
    [("%F", "D", "Mar 30, 2026", "2026-04-01"), ("%F %R", "27h", "Mar 30, 2026, 06:00", "2026-04-01T12:00:00+02:00")],
)
def test_times_are_in_the_streams_timezone_whatever_the_readers(open_report, spelling, step, middle, worst):
    times = pd.date_range("2026-03-28", periods=5, freq=step)
    content = pd.DataFrame({"target": times.strftime(spelling), "outcome": 0, "a": range(5)}).to_csv(index=False)
    page = open_report(content, "--rule=mean", "--set=timezone=Europe/Paris", timezone_id="America/Denver")
    for section, name in [("forecasts", "outcome"), ("weights", "a"), ("regret", "against the mean")]:
        assert pd.to_datetime(traces(page, section)[name]["x"]).tolist() == times.tolist()
    assert hover(page, "forecasts").startswith(middle)
    assert "Times are in Europe/Paris." in page.locator("#forecasts p").text_content()
    assert f"{worst} (Europe/Paris)" in page.locator("#worst summary").first.text_content()


def test_a_focused_row_leaves_the_keys_to_the_browser(open_report):
    page = open_report(history(["x", "y"], [1], ["a", "b"], 5), viewport={"width": 900, "height": 400})
    page.evaluate(
        "window.cancelled = []; addEventListener('keydown', (e) => e.defaultPrevented && cancelled.push(e.key))"
    )
    page.locator("tr.total").focus()
    for key in ("Tab", "Enter", "Tab", "Control+f"):
        page.keyboard.press(key)
    first, second = page.locator("tr.stream td:first-child").all_text_contents()
    assert page.locator("#scores h2").text_content() == f"{first}, horizon 1"
    assert page.locator(":focus td").first.text_content() == second
    before = page.evaluate("scrollY")
    page.keyboard.press("PageDown")
    wait_until(page, f"scrollY > {before + 100}")
    assert page.evaluate("cancelled") == []


def wait_until(page, condition):
    """Playwright's own way to wait needs `eval`, which the page's security policy forbids."""
    page.evaluate(
        f"""new Promise((done, fail) => {{
            setInterval(() => ({condition}) && done(), 20);
            setTimeout(() => fail(new Error("timed out")), 60000);
        }})"""
    )


CHART_COLOURS = """[...new Set([...document.querySelectorAll("figure")].map((figure) => [
    figure.querySelector(".main-svg").style.background, figure.querySelector(".xtick text").style.fill].join(" ")))]"""
LIGHT, DARK = "rgb(255, 255, 255) rgb(29, 36, 31)", "rgb(29, 35, 30) rgb(230, 235, 230)"


def test_charts_follow_the_theme_and_a_print_is_whole_and_dark_on_white(open_report):
    experts = [f"e{i}" for i in range(25)]
    page = open_report(history([f"s{i}" for i in range(120)], [1], experts, 2), "--rule=mean")
    page.locator("tr.stream").first.click()
    assert page.evaluate(CHART_COLOURS) == [LIGHT]
    page.emulate_media(color_scheme="dark")
    wait_until(page, f"{CHART_COLOURS}.join() === '{DARK}'")

    # A real print lays the page out once, with no time for a chart to be drawn later.
    page.evaluate(f"addEventListener('beforeprint', () => {{ window.printed = {CHART_COLOURS}; }})")
    count_switches = "new MutationObserver((changes) => { window.switches = (window.switches ?? 0) + changes.length; })"
    page.evaluate(f"{count_switches}.observe(document.documentElement, {{ attributes: true }})")
    page.pdf()
    wait_until(page, f"{CHART_COLOURS}.join() === '{DARK}'")
    assert page.evaluate("[printed, switches]") == [[LIGHT], 2]  # To the paper's layout once, and back.

    page.emulate_media(media="print")
    wait_until(page, f"{CHART_COLOURS}.join() === '{LIGHT}'")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins.
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(29, 36, 31)"
    assert page.locator("tr.stream:visible").count() == 120
    assert page.locator("details:not([open])").count() == 0
    is_cut = (
        "(boxes) => boxes.some((box) => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth)"
    )
    assert not page.locator(".scroll, section, figure").evaluate_all(is_cut)
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


def is_within(inner, outer):
    inner, outer = inner.bounding_box(), outer.bounding_box()
    sides = [("x", "width"), ("y", "height")]
    return all(
        outer[at] - 1 <= inner[at] and inner[at] + inner[size] <= outer[at] + outer[size] + 1 for at, size in sides
    )


LONG_NAMES = [f"{'model_' * 8}{i}{'_tuned' * 9}" for i in range(9)]


@pytest.mark.parametrize("width", [375, 1500])
def test_long_names_leave_room_for_the_chart_and_its_values(open_report, width):
    page = open_report(history(LONG_NAMES[:1], LONG_NAMES[:2], LONG_NAMES, 9), viewport={"width": width, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    labels = page.locator("#weights .legendtext").all_text_contents()
    assert len({re.search(r"_(\d)_", label)[1] for label in labels[:8]}) == 8
    area = page.locator("#weights .nsewdrag").bounding_box()
    assert area["height"] > 180 and page.locator("#weights .legend").bounding_box()["y"] > area["y"] + area["height"]
    assert page.locator("#by-horizon .nsewdrag").bounding_box()["height"] > 100
    assert hover(page, "weights").count("%") == 9
    figure = page.locator("#weights figure")
    assert all(is_within(line, figure) for line in figure.locator(".hoverlayer .legendtext").all())


def test_a_phone_shows_the_change_and_scrolls_on_a_swipe(open_report):
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    page = open_report(history(["load"], [1], LONG_NAMES[:2], 30), **phone)
    for cell in page.locator("#scores tr > :nth-child(5)").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 352
    assert page.locator("#scores th").nth(4).text_content() == "Change"

    area = page.locator("#forecasts .nsewdrag")
    area.scroll_into_view_if_needed()
    ranges = "(figure) => [figure.layout.xaxis.range, figure.layout.yaxis.range]"
    before, scrolled = page.locator("#forecasts figure").evaluate(ranges), page.evaluate("scrollY")
    box = area.bounding_box()
    screen = page.context.new_cdp_session(page)
    for step, touch in enumerate(["touchStart", *["touchMove"] * 6]):
        finger = {"x": box["x"] + 50 + 5 * step, "y": box["y"] + box["height"] - 10 - 25 * step}
        screen.send("Input.dispatchTouchEvent", {"type": touch, "touchPoints": [finger]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    wait_until(page, f"scrollY > {scrolled + 50}")
    assert page.locator("#forecasts figure").evaluate(ranges) == before


@pytest.mark.parametrize(
    ("content", "options"), [(CLASSES, []), ("target,outcome,a,b\n1,1,0.8,0.4\n2,0,0.5,0.2", ["--loss=log"])]
)
def test_separate_events_are_not_joined_by_lines(open_report, content, options):
    page = open_report(content, *options)
    assert page.locator("#forecasts .scatterlayer .point").count() >= 4
    assert page.locator("#forecasts .scatterlayer :is(.js-line, .js-fill)").count() == 0


@pytest.mark.parametrize("settled", [5, 0])
def test_a_deployments_report_draws_its_open_curve(open_page, tmp_path, settled):
    desk = Desk(rule="mean").play(range(settled), HOSTILE[0])
    for target in (10, 11):
        desk.advise(target, {"a": 1, "b": 3}, HOSTILE[0], complete=True)
    desk.override(11, 7, HOSTILE[0])
    (tmp_path / "report.html").write_text(desk.page(), "utf-8")
    page = open_page()
    curve = traces(page, "open")["prediction"]
    assert (curve["x"], curve["y"]) == ([10, 11], [2, 7])
    expect(page.locator("#open h3")).to_have_text(f"{HOSTILE[0]}: 2 open")
    assert ("combination (published)" in rows(page, "scores")) == (settled > 0)
