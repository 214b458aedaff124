"""Reads and creates through a load balancer until STOP_FILE exists: rolling_load.py GATEWAY INSTANCE STOP_FILE"""

import itertools
import json
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

gateway, instance, stop_file = sys.argv[1:]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
give_up = time.monotonic() + 90


def fetch(url, body=None):
    request = urllib.request.Request(url, body, {"Authorization": "Bearer demo-agent", "Accept": "application/json"})
    with opener.open(request, timeout=30) as reply:
        return json.load(reply)["result"]


def call(name, arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    result = fetch(gateway, json.dumps(message).encode())
    assert not result["isError"], result
    return json.loads(result["content"][0]["text"])


def work(worker):
    for n in itertools.count():
        if Path(stop_file).exists() or time.monotonic() > give_up:
            return [f"rolling {worker}-{done}" for done in range(n)]
        call("list_incidents", {"limit": 3})
        # With allow_duplicate, a repeat by the proxy or the gateway would show as a second record.
        arguments = {"short_description": f"rolling {worker}-{n}", "allow_duplicate": True, "confirm": True}
        assert call("create_incident", arguments)["status"] == "done"


with ThreadPoolExecutor(6) as pool:
    sent = sorted(itertools.chain.from_iterable(pool.map(work, range(6))))
query = "sysparm_query=short_descriptionSTARTSWITHrolling&sysparm_fields=short_description"
stored = sorted(row["short_description"] for row in fetch(f"{instance}/api/now/table/incident?{query}"))
assert sent and stored == sent, (len(sent), len(stored))
print(f"{2 * len(sent)} calls, none failed; {len(sent)} creates made {len(stored)} incidents")
