"""Tries the stated limits just under and far over: limits.py GATEWAY_PORT GATEWAY_PID INSTANCE_PORT SIM_PORT MOST_MIB

This script plays the gateway's instance, which passes requests on to the simulator unless a case answers them itself.
"""

import gzip
import http.client
import http.server
import json
import re
import resource
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

gateway_port, gateway_pid, instance_port, simulator_port, most_mib = map(int, sys.argv[1:])
KIB, MIB = 1 << 10, 1 << 20
MOST_SECONDS = 60
canned: dict[str, bytes] = {}


class Instance(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = next((body for part, body in canned.items() if part in self.path), None)
        status, headers = 200, {"Content-Encoding": "gzip"}
        if body is None:
            connection = http.client.HTTPConnection("127.0.0.1", simulator_port)
            connection.request("GET", self.path, headers={"Authorization": self.headers["Authorization"]})
            reply = connection.getresponse()
            status, body, headers = reply.status, reply.read(), {"X-Total-Count": reply.headers["X-Total-Count"] or ""}
        self.send_response(status)
        for name, value in {**headers, "Content-Type": "application/json", "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def post(body, headers=None):
    """`ok`, the error's code, or the HTTP status. A gateway that answers before reading all may cut the sender off."""
    connection = http.client.HTTPConnection("127.0.0.1", gateway_port, timeout=MOST_SECONDS)
    try:
        connection.request("POST", "/mcp", body, {"Authorization": "Bearer demo-admin", **(headers or {})})
    except ConnectionError:
        pass
    try:
        reply = connection.getresponse()
        text = reply.read()
    except ConnectionError:
        return "closed"
    if reply.status != 200:
        return str(reply.status)
    content = json.loads(text)["result"].get("content", [{"text": "{}"}])[0]["text"]
    assert len(content.encode()) < 50_000
    return json.loads(content).get("error", {}).get("code", "ok")


def call(tool, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return post(json.dumps(message))


def answered(table, fields, tool, **arguments):
    """Calls a tool while the instance has one record with these fields."""
    row = {"sys_id": "1" * 32, "number": "X0000001", "workflow_state": "published", "active": "true", **fields}
    canned[f"/table/{table}?"] = gzip.compress(json.dumps({"result": [row]}).encode(), 1)
    try:
        return call(tool, **arguments)
    finally:
        canned.clear()


PING = '{"jsonrpc":"2.0","id":1,"method":"ping","params":{"_meta":{"x":%s}}}'
NOTE = "2026-01-01 10:00:00 - Pat (Work notes)\nA note.\n\n"


def body(size):
    return post((PING % 0).ljust(size))


def bodies(count):
    with ThreadPoolExecutor(count) as pool:
        outcomes = set(pool.map(body, [4 * MIB] * count))
    return "ok" if outcomes == {"ok"} else "shed" if outcomes <= {"ok", "503", "closed"} else str(outcomes)


def connections(count):
    """Each has sent most of a large header, and waits."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    waiting = []
    for _ in range(count):
        waiting.append(socket.create_connection(("127.0.0.1", gateway_port)))
        waiting[-1].sendall(b"POST /mcp HTTP/1.1\r\nX-Pad: " + b"x" * (15 * KIB))
    try:
        return call("whoami")
    finally:
        for connection in waiting:
            connection.close()


def replies(count):
    row = {"sys_id": "1" * 32, "number": "X0000001", "description": "x" * (10 * MIB)}
    canned["/table/incident?"] = gzip.compress(json.dumps({"result": [row]}).encode(), 1)
    with ThreadPoolExecutor(count) as pool:
        outcomes = set(pool.map(lambda _: call("get_incident", number="X0000001"), range(count)))
    canned.clear()
    return "ok" if outcomes == {"ok"} else "shed" if outcomes <= {"ok", "E_RATE_LIMITED"} else str(outcomes)


def reply(size):
    return answered("incident", {"description": "x" * size}, "get_incident", number="X0000001")


def journal(entries):
    notes = {"value": "", "display_value": NOTE * entries}
    return answered("incident", {"work_notes": notes}, "get_incident", number="X0000001")


def article(html):
    return answered(
        "kb_knowledge",
        {"text": html, "valid_to": "2100-01-01", "sys_class_name": "kb_knowledge"},
        "get_knowledge_article",
        number="X0000001",
    )


def query(text):
    return call("query_records", table="incident", query=text)


# A limit, how to try a size, the size just under, one far over, and what may come of that.
CASES = [
    ("request body", body, 4 * MIB, 256 * MIB, "413 closed"),
    ("large bodies at once", bodies, 7, 100, "ok shed"),
    ("nesting", lambda n: post(PING % ("[" * n + "]" * n)), 120, 1_000_000, "400"),
    ("headers", lambda n: post(PING % 0, {"X-Pad": "x" * n}), 60 * KIB, 16 * MIB, "431 closed"),
    ("reply, unpacked", reply, 31 * MIB, 512 * MIB, "E_TOO_LARGE"),
    ("large replies at once", replies, 2, 24, "ok shed"),
    ("connections", connections, 2_000, 6_000, "ok"),
    ("journal entries", journal, 5_000, 200_000, "ok"),
    ("article, in paragraphs", lambda n: article("<p>Some <b>text</b>.</p>" * n), 12_000, 1_000_000, "ok"),
    ("article, in nested tags", lambda n: article("<div><ul><li>" * n), 50, 100_000, "ok"),
    ("article, in nested tables", lambda n: article("<table><tr><td>a<td>" * n), 10, 20_000, "ok"),
    ("rows on a page", lambda n: call("list_incidents", limit=n), 200, 10**12, "E_INVALID_PARAMS"),
    ("query", lambda n: query("short_descriptionLIKE" + "x" * n), 7_400, 3 * MIB, "E_TOO_LARGE"),
    ("query parts", lambda n: query("^NQ".join(["active=true"] * n)), 200, 200_000, "E_TOO_LARGE"),
    ("search words", lambda n: call("list_incidents", text="word " * n), 100, 600_000, "E_TOO_LARGE"),
    ("fields", lambda n: call("list_incidents", fields=["number"] * n), 200, 300_000, "413"),
    ("dot-walk", lambda n: query("parent." * (n - 1) + "number=x"), 5, 1_000, "E_INVALID_PARAMS E_TOO_LARGE"),
    (
        "names in one IN",
        lambda n: query("caller_idIN" + ",".join(["agent"] * n)),
        20,
        1_000,
        "E_INVALID_PARAMS E_TOO_LARGE",
    ),
    ("choices in one filter", lambda n: call("list_incidents", state=["New"] * n), 20, 400_000, "413"),
    (
        "periods",
        lambda n: call("get_incident_trends", interval="day", opened_after=f"{n}d"),
        118,
        15_000,
        "E_TOO_LARGE",
    ),
    ("depth of impact", lambda n: call("get_ci_impact", ci="db-01", depth=n), 8, 10**6, "E_INVALID_PARAMS"),
    (
        "a record's name",
        lambda n: call("get_incident", number=" " * n + "INC0010001" + "x" * (n // 100)),
        99,
        3 * MIB,
        "E_TOO_LARGE",
    ),
    (
        "values in a preview",
        lambda n: call("create_incident", short_description="x", values={f"u_{i}": "x" for i in range(n)}),
        100,
        200_000,
        "413",
    ),
    ("unknown arguments", lambda n: call("whoami", **{f"a{i}": 1 for i in range(n)}), 0, 19_000, "E_INVALID_PARAMS"),
]


def peak():
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{gateway_pid}/status").read_text())
    assert found, "the gateway has died"
    return int(found[1]) // KIB


server = http.server.ThreadingHTTPServer(("127.0.0.1", instance_port), Instance)
server.handle_error = lambda *_: None  # type: ignore[method-assign]
threading.Thread(target=server.serve_forever, daemon=True).start()
wrong = []
for name, attempt, under, over, allowed in CASES:
    began = time.monotonic()
    outcomes = attempt(under), attempt(over)
    print(
        f"{name}: {under:,} is {outcomes[0]}, {over:,} is {outcomes[1]} ({time.monotonic() - began:.1f} s, peak {peak()} MiB)",
        flush=True,
    )
    if outcomes[0] != "ok" or outcomes[1] not in allowed.split():
        wrong.append(name)
assert not wrong and peak() < most_mib and call("whoami") == "ok", wrong
