// `jwt` mode against a real OpenID provider, across a key rotation: jwt_provider.js GATEWAY_URL PROVIDER_PORT
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import Provider from "oidc-provider";

const [gateway, port] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;

let handle;
function rotateTo(kid) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const client = { client_id: "c", client_secret: "s", grant_types: ["client_credentials"], response_types: [] };
  const getResourceServerInfo = (_, audience) => ({ audience, scope: "mcp other", accessTokenFormat: "jwt" });
  handle = new Provider(issuer, {
    jwks: { keys: [{ ...key, kid }] },
    clients: [client],
    features: { clientCredentials: { enabled: true }, resourceIndicators: { enabled: true, getResourceServerInfo } },
    ttl: { ClientCredentials: 600 },
  }).callback();
}
const server = http.createServer((request, response) => handle(request, response)).listen(port, "127.0.0.1");
await once(server, "listening");

async function token(resource = gateway, scope = "mcp") {
  const reply = await fetch(`${issuer}/token`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa("c:s")}` },
    body: new URLSearchParams({ grant_type: "client_credentials", resource, scope }),
  });
  return (await reply.json()).access_token;
}
async function status(bearer) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" });
  return (await fetch(gateway, { method: "POST", headers: { authorization: `Bearer ${bearer}` }, body })).status;
}

rotateTo("first");
const unused = await token();
assert.equal(await status(await token()), 200);
assert.equal(await status(await token("https://other.example.com")), 401);
assert.equal(await status(await token(gateway, "other")), 403);
rotateTo("second");
assert.equal(await status(await token()), 200);
assert.equal(await status(unused), 401);
console.log("jwt: oidc-provider's tokens pass before and after a key rotation, and its withdrawn key does not");
server.close();
server.closeAllConnections();
