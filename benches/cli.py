"""The command line against the simulator: cli.py SNOWGATE [ROWS]

Prints the time that a small query takes over HTTPS beside curl, and the time and memory of a whole export, which it
also checks.
"""

import asyncio
import json
import os
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RUNS = 40
AUTHORIZATION = "Authorization: Bearer demo-admin"


@contextmanager
def simulator(binary: str, *options: str) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with subprocess.Popen([binary, "sim", "--port", str(port), *options], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            url = os.environ["SERVICENOW_INSTANCE_URL"] = f"http://127.0.0.1:{port}"
            yield url
        finally:
            process.terminate()


def behind_tls(url: str, folder: Path) -> str:
    """An https address for the simulator at `url`. Both programs then trust it, beside the system's authorities."""
    key, certificate, bundle = (folder / name for name in ("key.pem", "certificate.pem", "bundle.pem"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=simulator -addext subjectAltName=IP:127.0.0.1"
    options = ["-addext", "basicConstraints=CA:FALSE", "-keyout", str(key), "-out", str(certificate)]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    bundle.write_text(Path(ssl.get_default_verify_paths().cafile).read_text() + certificate.read_text())
    os.environ.update(SNOWGATE_CA_FILE=str(certificate), CURL_CA_BUNDLE=str(bundle), NO_PROXY="127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
        writer.close()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", int(url.rsplit(":", 1)[1]))
        await asyncio.gather(copy(reader, requests), copy(replies, writer))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def milliseconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


def small_query(binary: str, latency: int) -> None:
    with simulator(binary, "--latency", str(latency)) as plain:
        url = os.environ["SERVICENOW_INSTANCE_URL"] = behind_tls(plain, Path(os.environ["SNOWGATE_HOME"]))
        fields = "number,short_description,state"
        ours = [binary, "query", "incident", "active=true", "--fields", fields, "--json"]
        options = f"sysparm_query=active=true&sysparm_fields={fields}&sysparm_limit=10&sysparm_display_value=all"
        curl = ["curl", "-sf", "-H", AUTHORIZATION, f"{url}/api/now/table/incident?{options}"]
        pairs = [(milliseconds(ours), milliseconds(curl)) for _ in range(RUNS)]
    ours_ms, curl_ms = (
        f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})" for times in zip(*pairs, strict=True)
    )
    print(f"query: {ours_ms} ms, curl: {curl_ms} ms (medians of {RUNS}; the instance takes {latency} ms)")


def export(binary: str, rows: int) -> None:
    with simulator(binary, "--generate", str(rows)) as url, tempfile.TemporaryFile() as out:
        stats = subprocess.check_output(
            ["curl", "-sf", "-H", AUTHORIZATION, f"{url}/api/now/stats/incident?sysparm_count=true"]
        )
        expected = int(json.loads(stats)["result"]["stats"]["count"])
        start = time.perf_counter()
        process = subprocess.Popen([binary, "query", "incident", "--all"], stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        ids = [json.loads(line)["sys_id"] for line in out]
    assert status == 0 and len(ids) == len(set(ids)) == expected, (status, len(ids), len(set(ids)), expected)
    print(
        f"query --all: {expected:,} rows, none lost or repeated, in {seconds:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU) and {usage.ru_maxrss / 1024:.1f} MiB at the peak"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(SERVICENOW_TOKEN="demo-admin", SNOWGATE_HOME=home, SNOWGATE_BRIDGE="off")
        small_query(sys.argv[1], 0)
        small_query(sys.argv[1], 100)
        export(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 200_000)
