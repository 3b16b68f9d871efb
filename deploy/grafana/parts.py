"""What the dashboards are made of."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
Panel = timeseries.Panel | stat.Panel | table.Panel


def matching(*labels: str) -> str:
    """Selects by the variables of these names. In a raw string, a name's quotes and backslashes are only text."""
    return ", ".join(f"{label}=~`${{{label}:regex}}`" for label in labels)


def variable(label: str, series: str, *, or_all: bool) -> dashboard.QueryVariable:
    """Grafana 12 may rewrite a `label_values` selector's backticks as quotes. It leaves a `query_result` as it is."""
    chooser = (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"query_result(count by ({label}) (last_over_time({series}[$__range])))")
        .regex(f'/^\\{{{label}="([^`]*)"\\}} [\\d. ]+$/')  # A backtick would end the raw string.
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    everything = models.VariableOption(text="All", value="$__all")
    return chooser.include_all(True).all_value(".*").current(everything) if or_all else chooser


def board(
    uid: str, title: str, variables: Sequence[dashboard.QueryVariable], rows: Mapping[str, Sequence[Panel]]
) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Hedgerow").type(models.DashboardLinkType.DASHBOARDS).tags(["hedgerow"])
    made = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["hedgerow"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).include_vars(True))
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    )
    for each in (variable("namespace", "hedgerow_ready", or_all=True), variable("job", "hedgerow_ready", or_all=True)):
        made.with_variable(each)
    for each in variables:
        made.with_variable(each)
    for row, (heading, panels) in enumerate(rows.items(), 1):
        made.with_row(dashboard.Row(heading).id(100 * row))
        for number, panel in enumerate(panels, 1):
            made.with_panel(panel.id(100 * row + number).datasource(SOURCE))
    return made


def graph(title: str, about: str, queries: Mapping[str, str], unit: str = "short", span: int = 8) -> timeseries.Panel:
    """`queries` are by legend."""
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().title(title).description(about).unit(unit).span(span).height(8)
    for letter, (name, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(letter).expr(query).legend_format(name).range())
    return panel.legend(legend).tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))


def stacked(title: str, about: str, queries: Mapping[str, str], span: int = 8) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(kinds.StackingMode.NORMAL)
    return graph(title, about, queries, "percentunit", span).stacking(stacking).fill_opacity(70)


def number(title: str, about: str, query: str, unit: str = "short") -> stat.Panel:
    panel = stat.Panel().title(title).description(about).unit(unit).span(4).height(4)
    panel.color_mode(kinds.BigValueColorMode.NONE).reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())


def listing(title: str, about: str, query: str, value: str, unit: str = "short", span: int = 8) -> table.Panel:
    """The query's series now, largest first. A stream's name leads to its dashboard."""
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    kept = "${datasource:queryparam}&${namespace:queryparam}&${job:queryparam}&${__url_time_range}"
    link = {"title": "Open", "url": "/d/hedgerow-stream?var-stream=${__value.raw:percentencode}&" + kept}
    return (
        table.Panel()
        .title(title)
        .description(about)
        .span(span)
        .height(8)
        .no_value("None")
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=columns))
        .sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
        .override_by_name(value, [models.DynamicConfigValue(id_val="unit", value=unit)])
        .override_by_name("stream", [models.DynamicConfigValue(id_val="links", value=[link])])
    )
