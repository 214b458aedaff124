// ServiceNow's own table definitions, from the npm package that package.json pins.

import { createRequire } from "node:module";

export interface Column {
  type: string;
  reference: string;
  /** The target's column that a reference stores, where that is not the sys_id. */
  key: string;
  /** Absent where the definition does not give it. */
  length?: number;
  mandatory: boolean;
  read_only: boolean;
  suggestion: boolean;
  /** Absent where the definition does not list them. */
  choices?: string[];
}

export interface Table {
  parent: string;
  display: string;
  columns: Map<string, Column>;
}

/** A column as the package writes it. Older definitions spell some keys with underscores. */
interface Written {
  builder: string;
  columnType?: string;
  column_type?: string;
  referenceTable?: string;
  referenceKey?: string;
  maxLength?: number | string;
  mandatory?: boolean;
  readOnly?: boolean;
  read_only?: boolean;
  dropdown?: string;
  choices?: Record<string, unknown>;
}

interface WrittenTable {
  name?: string;
  extends?: string;
  display?: string;
  schema?: Record<string, Written>;
}

/** The builders whose internal type is not simply their name in snake case, by @servicenow/sdk-build-plugins. */
const TYPES: Record<string, string> = {
  BasicDateTime: "datetime",
  BasicImage: "image",
  Date: "glide_date",
  DateTime: "glide_date_time",
  Duration: "glide_duration",
  Guid: "GUID",
  List: "glide_list",
  MultiLineText: "multi_two_lines",
  NameValuePairs: "name_values",
  OtherDate: "date",
  SlushBucket: "slushbucket",
  SystemClassName: "sys_class_name",
  Time: "glide_time",
  UserImage: "user_image",
};

function column(written: Written): Column {
  const snake = written.builder.replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase();
  return {
    type: written.columnType ?? written.column_type ?? TYPES[written.builder] ?? snake,
    reference: written.referenceTable ?? "",
    key: written.referenceKey ?? "",
    length: written.maxLength === undefined ? undefined : Number(written.maxLength),
    mandatory: written.mandatory ?? false,
    read_only: written.readOnly ?? written.read_only ?? false,
    suggestion: written.dropdown === "suggestion",
    choices: written.choices && Object.keys(written.choices),
  };
}

export function published(): Map<string, Table> {
  const require = createRequire(import.meta.url);
  // A builder such as StringColumn returns its argument as it is, so the type is lost unless the builder notes it.
  require("@servicenow/sdk-core/runtime/db");
  for (const module of Object.values(require.cache).filter((module) => module?.id.includes("/dist/db/types/"))) {
    for (const name of Object.keys(module!.exports).filter((name) => name.endsWith("Column"))) {
      module!.exports[name] = (written: object) => ({ ...written, builder: name.replace(/Column$/, "") });
    }
  }

  const tables = new Map<string, Table>();
  for (const table of Object.values<WrittenTable>(require("@servicenow/sdk-core/runtime/fluent/tables"))) {
    if (table.name && table.schema) {
      const columns = new Map(Object.entries(table.schema).map(([name, written]) => [name, column(written)]));
      tables.set(table.name, { parent: table.extends ?? "", display: table.display ?? "", columns });
    }
  }
  return tables;
}
