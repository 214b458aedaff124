// What fails with a CI, or what it needs, as a tree from left to right.
import { el, folded, header, line, plural, roving, start, styled, ticketItem } from "./host.js";

/** @typedef {Record<string, string | undefined>} Values */
/** @typedef {{name: string, sys_class_name?: string, relation?: string, path: string[]}} Ci */
/** @typedef {Ci & {children: Branch[], row: number}} Branch */
/**
 * @typedef {object} Impact
 * @property {Values & {name: string}} record
 * @property {string} direction
 * @property {Ci[]} affected
 * @property {number[]} [count_by_depth]
 * @property {string[]} [business_services]
 * @property {Values[]} [open_incidents]
 * @property {Values[]} [coming_changes]
 * @property {Record<string, string>} [incomplete]
 */

const [HEIGHT, ROW, GAP] = [44, 54, 30];
/** With more rows than fit, a parent in the middle of its children would be out of sight. */
const MOST_CENTRED = 8;

/**
 * Every CI in reading order, each with its row.
 * @param {Ci[]} cis The root first, and each after the one that it was reached from.
 */
function arrange(cis) {
  /** @type {Map<string, Branch>} */
  const byPath = new Map();
  const [root] = cis.map((ci) => {
    /** @type {Branch} */
    const branch = { ...ci, children: [], row: 0 };
    byPath.get(JSON.stringify(ci.path.slice(0, -1)))?.children.push(branch);
    if (!byPath.has(JSON.stringify(ci.path))) byPath.set(JSON.stringify(ci.path), branch);
    return branch;
  });
  /** @type {(branch: Branch) => Branch[]} */
  const flatten = (branch) => [branch, ...branch.children.flatMap(flatten)];
  const all = flatten(root);
  const leaves = all.filter((branch) => branch.children.length === 0);
  leaves.forEach((leaf, row) => (leaf.row = row));
  for (const branch of all.toReversed().filter((branch) => branch.children.length > 0)) {
    const rows = branch.children.map((child) => child.row);
    branch.row = leaves.length > MOST_CENTRED ? rows[0] : (rows[0] + rows[rows.length - 1]) / 2;
  }
  return { all, rows: leaves.length };
}

/** @type {(branch: Branch, width: number) => number[]} */
const place = (branch, width) => [(branch.path.length - 1) * (width + GAP), branch.row * ROW];

/**
 * @param {Branch[]} all
 * @param {number} width Of a CI's box.
 */
function edges(all, width) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const elbows = all.flatMap((from) =>
    from.children.map((to) => {
      const [[x, y], [toX, toY]] = [place(from, width), place(to, width)];
      return `M${x + width} ${y + HEIGHT / 2}H${(x + width + toX) / 2}V${toY + HEIGHT / 2}H${toX}`;
    }),
  );
  path.setAttribute("d", elbows.join(""));
  svg.setAttribute("aria-hidden", "true");
  svg.append(path);
  return svg;
}

start((/** @type {Impact} */ impact) => {
  const {
    record,
    open_incidents: incidents = [],
    coming_changes: changes = [],
    business_services: services = [],
  } = impact;
  const { all, rows } = arrange([{ ...record, path: [record.name] }, ...impact.affected]);
  // A ticket gives only its CI's name, so it is not pinned on either of two namesakes.
  /** @type {(tickets: Values[], ci: Ci) => Values[]} */
  const on = (tickets, { name }) =>
    all.filter((other) => other.name === name).length === 1 ? tickets.filter((ticket) => ticket.cmdb_ci === name) : [];
  /** @type {(ci: Ci, tickets: Values[], noun: string) => HTMLElement | false} */
  const badge = (ci, tickets, noun) =>
    on(tickets, ci).length > 0 && el("span", `badge ${noun}`, plural(on(tickets, ci).length, noun));

  const boxWidth = [280, 280, 200][Math.max(...all.map((ci) => ci.path.length)) - 1] ?? 152;
  const nodes = all.map((ci) => {
    const kind = ci === all[0] ? "root" : services.includes(ci.name) ? "service" : "";
    const badges = el("span", "badges", badge(ci, incidents, "incident"), badge(ci, changes, "change"));
    const node = el("button", `node ${kind}`, el("b", "", ci.name), el("span", "muted", ci.sys_class_name), badges);
    const [left, top, width, height] = [...place(ci, boxWidth), boxWidth, HEIGHT].map((pixels) => `${pixels}px`);
    return styled(node, { left, top, width, height });
  });
  const readout = el("p", "readout");
  readout.ariaLive = "polite";
  /** @param {Ci} ci */
  const describe = (ci) =>
    line(
      ci.path.join(" › "),
      ci.relation,
      ...[...on(incidents, ci), ...on(changes, ci)].map((ticket) => ticket.number),
    );
  roving(nodes, (index) => (readout.textContent = describe(all[index])), 0);

  const total = (impact.count_by_depth ?? []).reduce((sum, count) => sum + count, 0);
  const title = impact.direction === "dependents" ? `What fails with ${record.name}` : `What ${record.name} depends on`;
  const found =
    total > 0 ? `${impact.incomplete?.affected ? "At least " : ""}${plural(total, "CI")}` : "No related CI is visible";
  const canvas = styled(el("div", "canvas", edges(all, boxWidth), ...nodes), {
    height: `${rows * ROW - ROW + HEIGHT}px`,
  });
  return [
    header(title, line(found, services.length > 0 && plural(services.length, "business service")), record.url),
    el("div", "scroller", canvas),
    readout,
    folded(
      "Business services",
      services.map((name) => el("li", "", name)),
    ),
    folded(
      "Open incidents",
      incidents.map((one) => ticketItem(one, one.priority, one.state, one.cmdb_ci)),
    ),
    folded(
      "Coming changes",
      changes.map((one) => ticketItem(one, one.state, one.cmdb_ci, one.start_date)),
    ),
  ];
});
