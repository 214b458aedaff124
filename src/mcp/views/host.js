// What every view shares: the MCP Apps protocol, and building elements. Data only ever becomes text nodes.

/** @typedef {Record<string, string | undefined>} Fields */
/** @typedef {{instance?: string, notes?: string[], incomplete?: Record<string, string>}} Caveats */
/** @typedef {Node | string | false | undefined} Child */

let requests = 1;

/** @param {object} message */
function send(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

/**
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Partial<CSSStyleDeclaration>} style
 */
export function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/** @param {(string | false | undefined)[]} parts */
export const line = (...parts) => parts.filter(Boolean).join(" · ");

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/**
 * A sandboxed page cannot follow a link itself, so the host is asked to.
 * @param {string} title
 * @param {string} about
 * @param {string} [url]
 */
export function header(title, about, url) {
  const open = el("button", "link", "Open in ServiceNow");
  open.onclick = () => send({ id: ++requests, method: "ui/open-link", params: { url } });
  return el("header", "", el("div", "", el("h1", "", title), el("p", "muted", about)), url !== undefined && open);
}

/**
 * @param {string} title
 * @param {Node[]} items
 */
export function folded(title, items) {
  const summary = el("summary", "", `${title} (${items.length})`);
  return items.length > 0 && el("details", "folded", summary, el("ul", "", ...items));
}

/** @type {(ticket: Fields, ...more: (string | undefined)[]) => HTMLElement} */
export const ticketItem = (ticket, ...more) =>
  el("li", "", el("b", "", ticket.number), " ", ticket.short_description, el("div", "muted", line(...more)));

/**
 * Makes `items` one stop of the Tab key, with the arrow keys moving among them.
 * @param {HTMLElement[]} items
 * @param {(index: number) => void} select
 * @param {number} first
 */
export function roving(items, select, first) {
  /** @param {number} index */
  const choose = (index) => {
    items.forEach((item, other) => (item.tabIndex = other === index ? 0 : -1));
    select(index);
  };
  items.forEach((item, index) => {
    item.onfocus = item.onclick = () => choose(index);
    item.onkeydown = (event) => {
      const [back, on] = [index - 1, index + 1];
      const to = { ArrowLeft: back, ArrowUp: back, ArrowRight: on, ArrowDown: on, Home: 0, End: items.length - 1 }[
        event.key
      ];
      if (to === undefined) return;
      event.preventDefault();
      items[to]?.focus();
    };
  });
  choose(first);
}

/** @param {{theme?: string, styles?: {variables?: Fields}}} context */
function follow(context) {
  const { style } = document.documentElement;
  if (context.theme) style.colorScheme = context.theme;
  for (const [name, value] of Object.entries(context.styles?.variables ?? {})) style.setProperty(name, value ?? null);
}

/**
 * Connects to the host, and draws each result that it sends.
 * @template {Caveats} Result
 * @param {(result: Result) => Child[]} draw
 */
export function start(draw) {
  /** @param {Child[]} children */
  const show = (...children) => document.body.replaceChildren(el("main", "", ...children));

  /** @param {{structuredContent?: unknown, content?: {text?: string}[]}} reply */
  function receive(reply) {
    try {
      const result = /** @type {Result & {error?: Fields}} */ (
        reply.structuredContent ?? JSON.parse(reply.content?.[0]?.text ?? "")
      );
      if (result.error) return show(el("p", "caveat", result.error.message));
      const gaps = Object.entries(result.incomplete ?? {}).map(([part, why]) => `Incomplete: ${part}: ${why}`);
      const notes = (result.notes ?? []).map((note) => el("p", "muted", note));
      show(...draw(result), ...gaps.map((gap) => el("p", "caveat", gap)), ...notes);
    } catch {
      show(el("p", "caveat", "This result cannot be drawn. The assistant has it in full."));
    }
  }

  addEventListener("message", ({ source, data }) => {
    if (source !== parent) return;
    if (data.method === "ui/notifications/tool-result") receive(data.params);
    else if (data.method === "ui/notifications/host-context-changed") follow(data.params);
    else if (data.method === "ui/notifications/tool-cancelled") show(el("p", "muted", "The call was cancelled."));
    else if (data.method === "ping" || data.method === "ui/resource-teardown") send({ id: data.id, result: {} });
    else if (data.id === 1 && data.result) {
      follow(data.result.hostContext ?? {});
      send({ method: "ui/notifications/initialized" });
      const resized = () => ({ height: Math.ceil(document.body.getBoundingClientRect().height) });
      new ResizeObserver(() => send({ method: "ui/notifications/size-changed", params: resized() })).observe(
        document.body,
      );
    }
  });
  show(el("p", "muted", "Asking ServiceNow…"));
  const params = { appInfo: { name: "snowgate", version: "1" }, appCapabilities: {}, protocolVersion: "2026-01-26" };
  send({ id: 1, method: "ui/initialize", params });
}
