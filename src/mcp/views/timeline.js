// An incident on a time axis, under the changes that may have caused it.
import { el, folded, header, line, start, styled, ticketItem } from "./host.js";

/** @typedef {Record<string, string | undefined>} Values */
/** @typedef {{at?: string, displayed_at?: string, by: string, text: string}} Note */
/** @typedef {Values & {score: number, evidence: string[]}} Suspect */
/**
 * @typedef {object} Context
 * @property {Values & {work_notes?: Note[], comments?: Note[]}} record
 * @property {Suspect[]} [suspect_changes]
 * @property {Values[]} [similar_incidents]
 * @property {Values[]} [articles]
 * @property {(Values & {has_breached?: boolean})[]} [slas]
 * @property {Values} [problem]
 * @property {Record<string, string>} [incomplete]
 */

const HOUR = 3_600_000;
const STEPS = [0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 168, 720, 2160, 8760].map((hours) => hours * HOUR);

/** @param {string | undefined} iso */
const moment = (iso) => Date.parse(iso ?? "");

/**
 * Times stay in the zone that the result gives them in, which is the user's in ServiceNow.
 * @param {string | undefined} iso
 */
const written = (iso) => iso?.slice(0, 16).replace("T", " ");

/** @param {Suspect} change */
function windowOf(change) {
  const [from, to] = change.work_start ? [change.work_start, change.work_end] : [change.start_date, change.end_date];
  return { from, to, planned: !change.work_start };
}

/**
 * @param {number[]} moments
 * @param {string} opened
 */
function axisOver(moments, opened) {
  const known = moments.filter(Number.isFinite);
  const margin = Math.max((Math.max(...known) - Math.min(...known)) * 0.05, HOUR / 4);
  const [first, last] = [Math.min(...known) - margin, Math.max(...known) + margin];
  /** @param {number} at */
  const share = (at) => (100 * (Math.min(Math.max(at, first), last) - first)) / (last - first);
  /** @type {(className: string, from: number, to?: number) => HTMLElement | false} */
  const mark = (className, from, to) =>
    Number.isFinite(from) &&
    styled(el("span", className), {
      left: `${share(from)}%`,
      width: to === undefined ? "" : `${share(to) - share(from)}%`,
    });

  const offset = moment(`${opened.slice(0, 19)}Z`) - moment(opened);
  const step = STEPS.find((step) => (last - first) / step <= 5) ?? last - first;
  const ticks = [];
  for (let at = Math.ceil((first + offset) / step) * step; at - offset < last; at += step) {
    const local = new Date(at).toISOString();
    const label = at % (24 * HOUR) === 0 ? local.slice(step > 720 * HOUR ? 0 : 5, 10) : local.slice(11, 16);
    ticks.push(styled(el("span", "tick", label), { left: `${share(at - offset)}%` }));
  }
  return { mark, ticks, last };
}

/** @param {Context} context */
function timeline({ record, suspect_changes: suspects = [], incomplete }) {
  const notes = [...(record.work_notes ?? []), ...(record.comments ?? [])].map((note) => moment(note.at));
  const opened = moment(record.opened_at);
  const end = moment(record.resolved_at ?? record.closed_at);
  const windows = suspects.map(windowOf).flatMap(({ from, to }) => [moment(from), moment(to)]);
  // Weeks of later notes must not squeeze the hours in which the cause lies.
  const before = Math.max(24 * HOUR, ...windows.filter(Number.isFinite).map((at) => 2 * (opened - at)));
  const near = [...windows, ...notes, end].filter((at) => at < opened + before);
  const { mark, ticks, last } = axisOver([opened, ...near], record.opened_at ?? "");
  /** @type {(label: HTMLElement, ...marks: (HTMLElement | false)[]) => HTMLElement} */
  const lane = (label, ...marks) => el("span", "lane", label, el("span", "track", mark("onset", opened), ...marks));

  const changes = suspects.map((change, rank) => {
    const { from, to, planned } = windowOf(change);
    const title = el("span", "", el("b", "", change.number), ` score ${change.score}`);
    const label = el("span", "label", title, el("span", "muted", change.short_description));
    const bar = mark(planned ? "span planned" : "span", moment(from), moment(to) || last);
    if (bar) bar.style.opacity = `${0.35 + 0.65 * change.score}`;
    const when = line(
      `${planned ? "Planned" : "Worked"} ${written(from) ?? "?"} to ${written(to) ?? "?"}`,
      change.state,
      change.cmdb_ci,
    );
    const evidence = el("ul", "", ...[when, ...change.evidence].map((reason) => el("li", "", reason)));
    return Object.assign(el("details", "suspect", el("summary", "", lane(label, bar)), evidence), { open: rank === 0 });
  });
  const label = el(
    "span",
    "label",
    el("b", "", record.number),
    el("span", "muted", `opened ${written(record.opened_at)}`),
  );
  const dots = notes.filter((at) => at < last).map((at) => mark("dot", at));
  const none = Object.keys(incomplete ?? {}).some((part) => part.startsWith("suspect_changes"))
    ? "could not all be read"
    : "none found";
  return el(
    "section",
    "",
    el("h2", "", suspects.length > 0 ? "Suspect changes, likeliest first" : `Suspect changes: ${none}`),
    ...changes,
    lane(label, mark("span incident", opened, end || last), ...dots),
    el(
      "span",
      "lane",
      el("span", "muted", `UTC${record.opened_at?.slice(19).replace("Z", "")}`),
      el("span", "track", ...ticks),
    ),
  );
}

start((/** @type {Context} */ context) => {
  const { record, problem } = context;
  /** @type {(notes: Note[] | undefined, kind: string) => (Note & {kind: string})[]} */
  const tagged = (notes, kind) => (notes ?? []).map((note) => ({ ...note, kind }));
  const journal = [...tagged(record.work_notes, "work note"), ...tagged(record.comments, "comment")]
    .sort((a, b) => moment(b.at) - moment(a.at))
    .map((note) =>
      el("li", "", el("div", "muted", line(written(note.at) ?? note.displayed_at, note.by, note.kind)), note.text),
    );
  const slas = (context.slas ?? []).map((sla) =>
    el(
      "li",
      "",
      line(
        sla.sla,
        sla.has_breached ? "breached" : sla.stage,
        sla.planned_end_time && `due ${written(sla.planned_end_time)}`,
      ),
    ),
  );
  const similar = (context.similar_incidents ?? []).map((one) => ticketItem(one, one.state, one.close_notes));
  return [
    header(
      line(record.number, record.short_description),
      line(record.priority, record.state, record.cmdb_ci, record.assignment_group),
      record.url,
    ),
    record.opened_at !== undefined && timeline(context),
    folded("Notes", journal),
    folded("SLAs", slas),
    folded("Problem", problem ? [ticketItem(problem, problem.state)] : []),
    folded("Similar incidents", similar),
    folded(
      "Articles",
      (context.articles ?? []).map((article) => ticketItem(article)),
    ),
  ];
});
