"""The backtest's report: one HTML page that holds its data, its style and its scripts, so that it works offline.

The page shows one *view* at a time: all streams, one stream, or one horizon of a stream. Python works out every view
beforehand, and the browser only draws the one that is chosen.

- `page` decides which views get charts, within a budget that keeps the page quick, and fills the template.
- `views` makes a view's tables from the backtest's scores, and `errors` adds MAE, MAPE, bias and the losses by hour.
- `charts` has the series over time, in the stream's timezone: forecasts, weights and regret.
- In `assets`, `report.js` lists the streams and fills the sections, and `charts.js` draws with Plotly.
"""
