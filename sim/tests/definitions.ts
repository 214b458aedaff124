// Compares what the simulator and the client believe about ServiceNow's tables with ServiceNow's own definitions.
//
// Usage: definitions.ts SIMULATOR_URL STANDARD_TXT SOURCES_TXT SENT_NAMES
//
// Each difference has a name, such as `task.state:type`. It fails the check unless exceptions.txt lists that name under
// a source. A listed name that is no longer a difference fails it too.

import { readFileSync } from "node:fs";
import { type Column, published, type Table } from "./published.ts";

type Row = Record<string, string>;

const [url, standardFile, sourcesFile, sentFile] = process.argv.slice(2);
/** The platform adds these to tables, and many definitions leave them out. */
const IMPLIED = /^sys_(id|created_on|created_by|updated_on|updated_by|mod_count|tags|class_name)$/;
/** A site's own tables and fields, which tests make up. */
const CUSTOM = /(^|\.)[ux]_/;
/** The types whose text is cut at the column's length. */
const BOUNDED = /^(string|translated_text|translated_field|email|char)$/;

const differences = new Map<string, string>();
let compared = 0;

function expect(name: string, who: string, ours: unknown, theirs: unknown): void {
  compared += 1;
  if (ours !== theirs) differences.set(name, `${who} has ${JSON.stringify(ours)}, not ${JSON.stringify(theirs)}`);
}

function lines(file: string | URL): string[] {
  return readFileSync(file, "utf8").split("\n");
}

function words(text = ""): string[] {
  return text.split(" ").filter((word) => word !== "");
}

async function rows(table: string, fields: string): Promise<Row[]> {
  const query = `sysparm_fields=${fields}&sysparm_exclude_reference_link=true`;
  const reply = await fetch(`${url}/api/now/table/${table}?${query}`, {
    headers: { authorization: "Bearer demo-admin" },
  });
  return ((await reply.json()) as { result: Row[] }).result;
}

async function simulated(): Promise<Map<string, Table>> {
  const tables = new Map<string, Table>();
  for (const row of await rows("sys_db_object", "name,super_class.name")) {
    tables.set(row.name, { parent: row["super_class.name"], display: "", columns: new Map() });
  }
  const fields = "name,element,internal_type,reference,reference_key,max_length,mandatory,read_only,choice,display";
  for (const row of await rows("sys_dictionary", fields)) {
    const table = tables.get(row.name)!;
    if (row.display === "true") table.display = row.element;
    if (row.element === "") continue;
    table.columns.set(row.element, {
      type: row.internal_type,
      reference: row.reference,
      key: row.reference_key,
      length: Number(row.max_length),
      mandatory: row.mandatory === "true",
      read_only: row.read_only === "true",
      suggestion: row.choice === "2",
      choices: [],
    });
  }
  for (const row of await rows("sys_choice", "name,element,value")) {
    tables.get(row.name)?.columns.get(row.element)?.choices?.push(row.value);
  }
  return tables;
}

const excepted = exceptions();
const theirs = published();
const ours = await simulated();

function lineage(tables: Map<string, Table>, name: string): string[] {
  return name === "" ? [] : [name, ...lineage(tables, tables.get(name)?.parent ?? "")];
}

function columnIn(tables: Map<string, Table>, table: string, field: string): Column | undefined {
  const family = [...lineage(theirs, table), ...lineage(ours, table)];
  return family.map((name) => tables.get(name)?.columns.get(field)).find((column) => column !== undefined);
}

/** A column that is published, or else simulated. The simulator's own columns are vouched for separately. */
function known(who: string, table: string, field: string): Column | undefined {
  const column = columnIn(theirs, table, field) ?? columnIn(ours, table, field);
  const hasTable = theirs.has(table) || ours.has(table);
  compared += 1;
  if (!hasTable) differences.set(table, `${who} names a table that is neither published nor simulated`);
  else if (!column && !IMPLIED.test(field)) differences.set(`${table}.${field}`, `${who} names an unknown field`);
  return column;
}

function checkSimulatedColumn(name: string, own: Column, real: Column): void {
  const who = "the simulator";
  for (const property of ["type", "key", "mandatory", "read_only", "suggestion"] as const) {
    expect(`${name}:${property}`, who, own[property], real[property]);
  }
  if (real.reference) expect(`${name}:reference`, who, own.reference, real.reference);
  if (real.length && BOUNDED.test(real.type)) expect(`${name}:length`, who, own.length, real.length);
  const invented = own.choices?.filter((value) => real.choices && !real.choices.includes(value));
  expect(`${name}:choices`, `beyond the published choices, ${who}`, invented?.join(), "");
}

function checkSimulator(): void {
  for (const [name, table] of ours) {
    const real = theirs.get(name);
    if (!real) {
      differences.set(name, "the simulator has a table that is not published");
      continue;
    }
    // The simulator may leave out an ancestor, but not invent one.
    const isAncestor = table.parent === "" || lineage(theirs, name).includes(table.parent);
    expect(`${name}:parent`, "the simulator", table.parent, isAncestor ? table.parent : real.parent);
    if (real.display) expect(`${name}:display`, "the simulator", table.display, real.display);
    for (const [field, own] of table.columns) {
      const column = columnIn(theirs, name, field);
      if (IMPLIED.test(field)) continue;
      if (column) checkSimulatedColumn(`${name}.${field}`, own, column);
      else differences.set(`${name}.${field}`, "the simulator has a column that is not published");
    }
  }
}

function checkStandardSchema(): void {
  const who = "the built-in schema";
  let table = "";
  for (const line of lines(standardFile).filter((line) => line !== "" && !line.startsWith("#"))) {
    const [, type, reference = "", fields] = /^(\w+)(?: (\w+))?: ([^=]*)/.exec(line) ?? [];
    if (!type) table = words(line)[0];
    if (!type || table === "any") continue;
    for (const field of words(fields)) {
      const column = known(who, table, field);
      if (!column) continue;
      expect(`standard:${table}.${field}:type`, who, type, column.type);
      expect(`standard:${table}.${field}:reference`, who, reference, column.reference);
    }
  }
}

/** Each listed column must exist, and each plain text column whose name promises code must be listed. */
function checkScriptColumns(): void {
  const who = "the list of script columns";
  for (const line of lines(sourcesFile).filter((line) => line !== "" && !line.startsWith("#"))) {
    const [[table], about, code, ...names] = line.split("|").map((cell) => words(cell));
    known(who, table, "sys_id");
    for (const path of [about, code, ...names].flat()) {
      path.split(".").reduce((from, step) => (from && known(who, from, step)?.reference) || "", table);
    }
    for (const [field, column] of theirs.get(table)?.columns ?? []) {
      if (column.type === "string" && /(^|_)(script|condition|qual|query|template|calculation)$/.test(field)) {
        expect(`sources:${table}.${field}`, `as to whether it is searched, ${who}`, code.includes(field), true);
      }
    }
  }
}

function checkSentNames(): number {
  const sent = new Set(lines(sentFile).filter((line) => line !== "" && !CUSTOM.test(line)));
  for (const name of sent) {
    const [table, field] = name.replace(/\?$/, "").split(".");
    const isGuess = name.endsWith("?") && excepted.has(`*.${field}?`);
    if (isGuess) differences.set(`*.${field}?`, "the client asks any table for it");
    else known("a request of the client", table, field);
  }
  return sent.size;
}

/** Each paragraph of the file is a source, as a comment, and the names that it vouches for. */
function exceptions(): Set<string> {
  const paragraphs = readFileSync(new URL("exceptions.txt", import.meta.url), "utf8").split("\n\n");
  const unsourced = paragraphs.find((paragraph) => !paragraph.startsWith("#"));
  if (unsourced) throw new Error(`These exceptions name no source: ${unsourced}`);
  const listed = paragraphs.flatMap((paragraph) => paragraph.split("\n")).filter((line) => !line.startsWith("#"));
  return new Set(listed.flatMap((line) => words(line)));
}

checkSimulator();
checkStandardSchema();
checkScriptColumns();
const sent = checkSentNames();
const faults = [
  ...[...differences].filter(([name]) => !excepted.has(name)).map(([name, what]) => `${name}: ${what}`),
  ...[...excepted].filter((name) => !differences.has(name)).map((name) => `${name}: no longer needs its exception`),
];
if (sent < 200) faults.push(`${sentFile} holds only ${sent} names, so it is not from a whole run of the tests`);
for (const fault of faults) console.error(fault);
console.log(`${compared} facts compared, ${sent} sent names among them; ${excepted.size} exceptions`);
process.exitCode = faults.length === 0 ? 0 : 1;
