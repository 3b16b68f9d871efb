"""The report in a real browser. Any script error, console message or request for another file fails a test."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from tests.history.test_command import CLASSES, QUANTILES

HOSTILE = [
    "</script><!--<img src=x onerror=alert(1)>",
    '<a href="javascript:alert(1)">x</a><b>&amp;%{y}$x$',
    "__proto__",
]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("HEDGEROW_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "install Chromium (apt-get install chromium), or name a browser in HEDGEROW_TEST_BROWSER"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_report(browser, backtest, tmp_path):
    path = tmp_path / "report.html"
    page = browser.new_page(viewport={"width": 1500, "height": 2400}, offline=True)
    page.set_default_timeout(120_000)
    trouble = []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))

    def open_it(content, *options):
        backtest(content, "--report", path, *options)
        page.goto(path.as_uri())
        return page

    yield open_it
    page.close()
    assert not trouble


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
    box = page.locator(f"#{section} .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
    page.wait_for_selector(f"#{section} .hoverlayer .legendtext")
    return page.locator(f"#{section} .hoverlayer").text_content()


def shown(page):
    return [section.get_attribute("id") for section in page.locator("section:visible").all()]


def test_every_section_is_drawn_and_names_stay_text(open_report):
    page = open_report(history(HOSTILE, HOSTILE, HOSTILE, 30), "--worth", "--set=intervals=[0.5]")
    assert set(page.locator("tr.stream td:first-child").all_text_contents()) == set(HOSTILE)
    page.locator("tr.stream").first.click()
    assert shown(page) == [section.get_attribute("id") for section in page.locator("section").all()]
    assert set(page.locator("#weights .legendtext").all_text_contents()) == set(HOSTILE)
    assert set(page.locator("#by-horizon .xtick").all_text_contents()) == set(HOSTILE)
    for text in (hover(page, "weights"), *page.locator("#scores, #worth, #worst").all_text_contents()):
        assert all(name in text for name in HOSTILE)
    page.locator("tr.horizon").last.click()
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
    page.get_by_role("button", name="300").click()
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


@pytest.mark.parametrize(("content", "quantity"), [(CLASSES, "P(H)"), (QUANTILES, "Quantile 0.5")])
def test_probabilities_and_quantiles_are_drawn(open_report, content, quantity):
    page = open_report(content)
    assert page.locator("#forecasts .trace").count() >= 3
    assert quantity in page.locator("#worst").text_content()


def test_a_history_with_no_outcome_has_a_page(open_report):
    assert "nothing to score" in open_report("target,outcome,a\n1,,1").locator("main").text_content()
