// The conformance suite cannot send a header, so this adds the token: add_token.js LISTEN_PORT GATEWAY_PORT
import http from "node:http";

const [listen, port] = process.argv.slice(2).map(Number);
http
  .createServer((request, response) => {
    const headers = [...request.rawHeaders, "Authorization", "Bearer demo-agent"];
    const onward = http.request({ host: "127.0.0.1", port, method: request.method, path: request.url, headers });
    onward.on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
    onward.on("error", () => response.destroy());
    request.pipe(onward);
  })
  .listen(listen, "127.0.0.1");
