// The views in Chromium, under the official MCP Apps host bridge: views.js DEMO_URL LARGE_URL SCREENSHOT_FOLDER
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { build } from "esbuild";
import { launch } from "./chromium.js";

const [demoUrl, largeUrl, screenshots] = process.argv.slice(2);
const MARKUP = `<img src=x onerror="document.title='run'"></script><b id=injected>`;

async function connect(url, user) {
  const client = new Client({ name: "views", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer demo-${user}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return client;
}
const [demo, large, employee] = await Promise.all([
  connect(demoUrl, "agent"),
  connect(largeUrl, "agent"),
  connect(demoUrl, "employee"),
]);
const { tools } = await demo.listTools();
assert.equal((await demo.listResources()).resources.length, 3);

const contents = `import * as apps from "@modelcontextprotocol/ext-apps/app-bridge"; globalThis.apps = apps;`;
const { outputFiles } = await build({ stdin: { contents, resolveDir: "." }, bundle: true, write: false });
const browser = await launch();
const problems = [];

/** Calls a tool and shows its view as a host does: in a sandbox that allows no request. */
async function show(shot, client, name, args, { theme = "light", alter = (result) => result } = {}) {
  const uri = tools.find((tool) => tool.name === name)._meta.ui.resourceUri;
  const [resource] = (await client.readResource({ uri })).contents;
  assert.equal(resource.mimeType, "text/html;profile=mcp-app");
  const result = alter(await client.callTool({ name, arguments: args }));

  const page = await browser.newPage({ viewport: { width: 760, height: 900 } });
  page.on("pageerror", (error) => problems.push(`${shot}: ${error}`));
  page.on("console", (message) => message.type() === "error" && problems.push(`${shot}: ${message.text()}`));
  page.on("request", (request) => problems.push(`${shot} loaded ${request.url()}`));
  await page.setContent(`<body style="margin:0"><iframe sandbox="allow-scripts" style="width:100%;border:0"></iframe>`);
  await page.addScriptTag({ content: outputFiles[0].text });
  await page.evaluate(
    async ({ html, args, result, theme }) => {
      const frame = document.querySelector("iframe");
      const bridge = new apps.AppBridge(
        null,
        { name: "test", version: "1" },
        { openLinks: {} },
        { hostContext: { theme } },
      );
      bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
      bridge.onopenlink = async ({ url }) => ((window.opened = url), {});
      const ready = new Promise((resolve) => (bridge.oninitialized = resolve));
      await bridge.connect(new apps.PostMessageTransport(frame.contentWindow, frame.contentWindow));
      const policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";
      frame.srcdoc = html.replace("<title>", `<meta http-equiv=Content-Security-Policy content="${policy}"><title>`);
      await ready;
      await bridge.sendToolInput({ arguments: args });
      await bridge.sendToolResult(result);
      window.bridge = bridge;
    },
    { html: resource.text, args, result, theme },
  );
  const view = page.frames()[1];
  await view.waitForSelector("h1, .caveat");
  await view.waitForFunction(() => Math.abs(innerHeight - document.body.offsetHeight) <= 1);
  assert.ok(await view.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${shot} is too wide`);
  const text = await view.textContent("main");
  assert.doesNotMatch(text, /cannot be drawn|undefined|NaN/, shot);
  await page.locator("iframe").screenshot({ path: `${screenshots}/${shot}.png` });
  const press = async (...keys) => {
    for (const key of keys) {
      await page.keyboard.press(key);
      // The view runs in a process of its own, and a key sent before it has the focus would be lost.
      await view.waitForFunction(() => document.hasFocus() && document.activeElement !== document.body);
      await view.evaluate(() => new Promise(requestAnimationFrame));
    }
  };
  return { page, view, text, press, data: result.structuredContent };
}
const readout = (view) => view.textContent(".readout");

// Typical data, by keyboard, and a change of theme.
const timeline = await show("timeline", demo, "get_incident_context", { number: "INC0010001" });
assert.match(await timeline.view.textContent(".suspect[open]"), /CHG0030001.*Checkout API > orders-db/);
const [cause, incident] = await Promise.all(
  [".suspect .span", ".span.incident"].map((bar) => timeline.view.locator(bar).first().boundingBox()),
);
assert.ok(cause.x + cause.width < incident.x, "the cause ends before the incident begins");
await timeline.press("Tab", "Enter");
await timeline.page.waitForFunction((url) => window.opened === url, timeline.data.record.url);
await timeline.press("Tab", "Tab", "Enter");
assert.equal(await timeline.view.locator(".suspect[open]").count(), 2);
await timeline.page.evaluate(() => window.bridge.setHostContext({ theme: "dark" }));
await timeline.view.waitForFunction(
  () => getComputedStyle(document.documentElement).backgroundColor === "rgb(28, 30, 34)",
);

const graph = await show("graph", demo, "get_ci_impact", { ci: "db-01" }, { theme: "dark" });
assert.equal(await graph.view.locator(".node").count(), graph.data.affected.length + 1);
await graph.press("Tab", "Tab", "ArrowRight", "ArrowRight");
assert.match(await readout(graph.view), /db-01 › orders-db › Checkout API.*INC0010001/);

const chart = await show("chart", demo, "get_incident_trends", { group_by: "category", interval: "week" });
await chart.press("Tab", "Home", "ArrowRight");
const { start, count } = chart.data.periods[1];
assert.ok((await readout(chart.view)).startsWith(`${start}: ${count} incident`));

// Nothing to show, a part that is denied, an error, and a host that passes only the text.
const { record } = (
  await demo.callTool({ name: "create_incident", arguments: { short_description: "Qqq", confirm: true } })
).structuredContent;
await show("timeline-bare", demo, "get_incident_context", { number: record.number });
assert.match(
  (await show("timeline-denied", employee, "get_incident_context", { number: "INC0010001" })).text,
  /Incomplete: suspect_changes/,
);
assert.match((await show("graph-empty", demo, "get_ci_impact", { ci: "Online Store" })).text, /No related CI/);
const textOnly = { alter: ({ content }) => ({ content }) };
assert.match(
  (await show("chart-empty", demo, "get_incident_trends", { text: "zzzzzz" }, textOnly)).text,
  /0 incidents/,
);
assert.match((await show("error", demo, "get_ci_impact", { ci: "no such thing" })).text, /no such thing/);

// Very large data.
for (let note = 0; note < 60; note++) {
  await large.callTool({
    name: "add_work_note",
    arguments: { number: "INC0010001", note: `${note} `.repeat(400), confirm: true },
  });
}
await show("timeline-large", large, "get_incident_context", { number: "INC0010001", window_hours: 336 });
const hub = await show("graph-large", large, "get_ci_impact", { ci: "dc-core-switch", depth: 8 });
assert.equal(await hub.view.locator(".node").count(), 101);
assert.match(hub.text, /At least/);
const long = await show("chart-large", large, "get_incident_trends", {
  group_by: "cmdb_ci",
  interval: "day",
  opened_after: "118d",
});
assert.ok((await long.view.locator(".bar").count()) >= 118);

// Markup in every piece of text that people write stays text.
const KEPT = /^(.*_at|at|.*_date|work_.*|start|interval|direction|planned_end_time)$/;
const alter = (result) => {
  const marked = (key, value) => (typeof value === "string" && !KEPT.test(key) ? value + MARKUP : value);
  const structuredContent = JSON.parse(
    JSON.stringify(result.structuredContent).replaceAll(`"Software"`, JSON.stringify(MARKUP)),
    marked,
  );
  return { ...result, structuredContent };
};
for (const [name, args] of Object.entries({
  get_incident_context: { number: "INC0010001" },
  get_ci_impact: { ci: "db-01" },
  get_incident_trends: { group_by: "category" },
})) {
  const { view, text } = await show(`markup-${name}`, demo, name, args, { alter });
  assert.ok(text.includes(MARKUP));
  assert.equal(await view.locator("img, #injected").count(), 0);
}

assert.deepEqual(problems, []);
await Promise.all([browser, demo, large, employee].map((it) => it.close()));
console.log("14 views render, with no script error and no request");
