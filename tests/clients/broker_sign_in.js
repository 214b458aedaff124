// The official SDK signs in through Chromium, given only the URL, behind a proxy that sends each request to the next
// replica: broker_sign_in.js PUBLIC_PORT SCREENSHOT REPLICA_PORT...
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { chromium } from "playwright-core";

const [publicPort, screenshot, ...replicas] = process.argv.slice(2);
const url = new URL(`http://127.0.0.1:${publicPort}/mcp`);
const NAME = "Help desk <b>assistant</b><img src=x>";

const steps = [];
const proxy = http.createServer((request, response) => {
  const { method, url: path, headers } = request;
  if (path.startsWith("/oauth/")) steps.push(`${method} ${path.split("?")[0]}`);
  const port = replicas[steps.length % replicas.length];
  const pass = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.rawHeaders));
  request.pipe(http.request({ host: "127.0.0.1", port, method, path, headers }, pass));
});
const landing = http.createServer((_, response) => response.end("Signed in"));
await Promise.all(
  [proxy.listen(publicPort, "127.0.0.1"), landing.listen(0, "127.0.0.1")].map((it) => once(it, "listening")),
);

const kept = {};
const redirectUrl = `http://127.0.0.1:${landing.address().port}/callback`;
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: NAME, redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => (kept.verifier = verifier),
  redirectToAuthorization: (address) => (kept.address = address),
};
const transport = () => new StreamableHTTPClientTransport(url, { authProvider });
const first = transport();
await assert.rejects(new Client({ name: "check", version: "1" }).connect(first), UnauthorizedError);

const browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"]).toString().trim() });
const page = await browser.newPage({ viewport: { width: 760, height: 620 } });
await page.goto(kept.address.href);
assert.equal(await page.locator("bdi").textContent(), NAME);
await page.screenshot({ path: screenshot });
await page.getByRole("button", { name: "Allow and sign in" }).click();
await page.fill("#user_name", "agent");
await page.fill("#user_password", "demo-agent");
await page.click("#allow");
await page.waitForURL(`${redirectUrl}?*`);
await first.finishAuth(new URL(page.url()).searchParams.get("code"));
await browser.close();

const client = new Client({ name: "check", version: "1" });
await client.connect(transport());
const whoami = async () => (await client.callTool({ name: "whoami" })).structuredContent.record.user_name;
assert.equal(await whoami(), "agent");

const revocation = new URLSearchParams({ client_id: kept.client.client_id, token: kept.tokens.access_token });
assert.ok((await fetch(new URL("/oauth/revoke", url), { method: "POST", body: revocation })).ok);
assert.equal(await whoami(), "agent");
const expected = "POST register,GET authorize,POST authorize,GET callback,POST token,POST revoke,POST token";
assert.equal(steps.join().replaceAll("/oauth/", ""), expected);
console.log(`broker: the SDK registered, signed in, called and refreshed, over ${replicas.length} replicas in turn`);
process.exit(0);
