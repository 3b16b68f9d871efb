// The types that test_grafana.py holds a dashboard and each kind of panel to.

import type { Dashboard, FieldConfig, FieldConfigSource, Panel, RowPanel, TableFieldOptions } from "@grafana/schema";
import type * as Stat from "@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as Table from "@grafana/schema/dist/types/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as Series from "@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON holds an enum's value and not its member, and may leave out whatever has a default.
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]?: Json<T[Key]> } : T;

type PanelWith<Options, Custom> = Json<
  Omit<Panel, "options" | "fieldConfig"> & {
    options: Options;
    fieldConfig: Omit<FieldConfigSource, "defaults"> & { defaults: Omit<FieldConfig, "custom"> & { custom: Custom } };
  }
>;

export type dashboard = Json<Dashboard>;
export type row = Json<RowPanel>;
export type stat = PanelWith<Stat.Options, never>;
export type table = PanelWith<Table.Options, TableFieldOptions>;
export type timeseries = PanelWith<Series.Options, Series.FieldConfig>;
