"""Times one caller's calls alone, and then while another floods a slow instance: fairness.py SNOWGATE_BINARY"""

import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator

LATENCY_MS = 300
FLOOD_CONNECTIONS = 200
CALLS = 20
CALL = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_incidents"}})


@contextlib.contextmanager
def server(*arguments: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.argv[1], *arguments, "--port", str(port)], stdout=quiet, stderr=quiet) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def succeeds(connection: http.client.HTTPConnection, user: str) -> bool:
    connection.request("POST", "/mcp", CALL, {"Authorization": f"Bearer demo-{user}"})
    return not json.load(connection.getresponse())["result"]["isError"]


def times(port: int, calls: int) -> list[float]:
    connection, taken = http.client.HTTPConnection("127.0.0.1", port), []
    for _ in range(calls):
        start = time.perf_counter()
        if not succeeds(connection, "agent"):
            sys.exit("the other caller's call failed")
        taken.append(time.perf_counter() - start)
    return taken


def flood(port: int, stop: threading.Event, outcomes: list[bool]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while not stop.wait(0.1):
        outcomes.append(succeeds(connection, "admin"))


def main() -> None:
    with (
        server("sim", "--latency", str(LATENCY_MS)) as instance,
        server("serve", "--instance-url", f"http://127.0.0.1:{instance}") as port,
    ):
        usual = statistics.median(times(port, CALLS // 2))
        stop = threading.Event()
        outcomes: list[bool] = []
        threads = [threading.Thread(target=flood, args=(port, stop, outcomes)) for _ in range(FLOOD_CONNECTIONS)]
        for thread in threads:
            thread.start()
        try:
            flooded = times(port, CALLS)
        finally:
            stop.set()
            for thread in threads:
                thread.join()
    flooder = Counter(outcomes)
    print(f"the flood: {flooder[True]} calls served and {flooder[False]} refused")
    print(f"the other caller: all {CALLS} calls served, usually in {usual * 1000:.0f} ms")
    print(f"during the flood: median {statistics.median(flooded) / usual:.2f}x, slowest {max(flooded) / usual:.2f}x")


main()
