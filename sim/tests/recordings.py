"""Repeats the requests of recordings from real instances against the simulator, and compares the replies' shapes.

Usage: recordings.py SIMULATOR_URL RECORDINGS_FOLDER
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import requests

URL, FOLDER = sys.argv[1], Path(sys.argv[2])
HEADERS = {"content-type", "link", "location", "set-cookie", "x-is-logged-in", "x-total-count", "x-transaction-id"}


def call(method, path, query=None, body=None):
    headers = {"Authorization": "Bearer demo-admin"}
    return requests.request(method, URL + path, params=query, json=body, headers=headers, timeout=30)


def first(table, query):
    return call("GET", f"/api/now/table/{table}", {"sysparm_query": query}).json()["result"][0]


def recording(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def is_empty(value):
    return value in ("", None, "None", "UNKNOWN", [])


def form(text):
    """What kind of text this is, leaving out what differs from one record to the next."""
    if link := re.match(r"https?://[^/]+(/api/now/(v\d/)?(table|cmdb/instance))/", text):
        return link[1]
    for pattern in (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "true|false", r"-?\d+", r"\d - \w+"):
        if re.fullmatch(pattern, text):
            return pattern
    return "text"


def compare(real: Any, ours: Any, where: str) -> int:
    """Returns the number of values compared. Whole records may differ in their columns, but nothing else may."""
    if is_empty(real) or is_empty(ours):
        return 0
    assert type(real) is type(ours), f"{where}: {real!r} and {ours!r}"
    if isinstance(real, dict):
        shared = real.keys() & ours.keys()
        enough = len(shared) >= len(real) * 0.3 if len(real) > 8 else real.keys() == ours.keys()
        assert enough, f"{where}: keys differ in {sorted(real.keys() ^ ours.keys())}"
        return sum(compare(real[key], ours[key], f"{where}.{key}") for key in shared)
    if isinstance(real, list):
        # A form's variables differ by type, so like is compared with like.
        alike = [item for item in ours if item.get("friendly_type") == real[0].get("friendly_type")]
        return compare(real[0], alike[0], where) if alike else 0
    if isinstance(real, str):
        assert form(real) == form(ours), f"{where}: {real!r} and {ours!r}"
    return 1


def relations(link):
    return re.findall(r'sysparm_offset=(-?)\d+>;rel="(\w+)"', link)


def check(name, path=None, query=None, unwrap=False):
    recorded = recording(name)
    request, real = recorded["request"], recorded["response"]
    query = request.get("query", {}) | (query or {})
    ours = call(request.get("method", "GET"), path or request["path"], query, request.get("body"))
    assert ours.status_code == real.get("status", 200), f"{name}: status {ours.status_code}"
    if headers := {key.lower(): value for key, value in real.get("headers", {}).items()}:
        assert HEADERS & headers.keys() == HEADERS & {key.lower() for key in ours.headers}, f"{name}: headers"
        assert headers.get("content-type") == ours.headers.get("content-type"), f"{name}: content type"
        assert relations(headers.get("link", "")) == relations(ours.headers.get("link", "")), f"{name}: Link"
    body = ours.json() if ours.content else None
    assert (body is None) == ("body" not in real), f"{name}: body"
    compared = compare(real.get("body"), body["result"] if body and unwrap else body, name)
    assert compared or name in ("list-empty", "incident-delete-204"), f"{name}: nothing to compare"
    print(f"{name}: {compared} values agree")
    return body


made = check("incident-create-201")["result"]
incident = f"/api/now/v1/table/incident/{made['sys_id']}"
for field, value in recording("incident-create-201")["response"]["body"]["result"].items():
    varies = field in ("number", "sys_id", "contact_type", "escalation") or field.endswith(("_on", "_at"))
    assert varies or isinstance(value, dict) or made.get(field, value) == value, f"a new incident's {field}"
check("incident-get-raw", incident)
check("incident-display-true", incident, {"sysparm_display_value": "true"}, unwrap=True)
check("incident-delete-204", incident)
assert check("error-404-no-record", incident) == recording("error-404-no-record")["response"]["body"]

columns = ",".join(recording("incident-list-v2-links")["response"]["body"]["result"][0])
check("incident-list-v2-links", "/api/now/v2/table/incident", {"sysparm_fields": columns})
check("change-list-display-all", query={"sysparm_query": "number=CHG0030001"})
check("cmdb-instance-get", f"/api/now/cmdb/instance/cmdb_ci/{first('cmdb_ci', 'name=orders-db')['sys_id']}")
check("journal-rows", "/api/now/table/sys_journal_field", unwrap=True)
check("user-raw", "/api/now/v1/table/sys_user", {"sysparm_query": "user_name=agent"}, unwrap=True)
check("list-empty")
for page in ("list-first-page", "list-middle-page"):
    check(page, query={"sysparm_query": "user.active=true^ORDERBYsys_id"})
check("list-single-page", query={"sysparm_query": "ORDERBYsys_id"})
check("error-400-pagination-header", query={"sysparm_query": "name!=" + "x" * 3000, "sysparm_limit": "1"})

outage = first("incident", "number=INC0010001")["sys_id"]
check("attachment-list", query={"sysparm_query": f"table_sys_id={outage}"})
check("change-api-create")
check("catalog-item", f"/api/sn_sc/servicecatalog/items/{first('sc_cat_item', 'name=Standard Laptop')['sys_id']}")
for name, ours in (("multi-row", "Shared Folder Access"), ("choices", "Standard Laptop")):
    path = f"/api/sn_sc/servicecatalog/items/{first('sc_cat_item', f'name={ours}')['sys_id']}"
    real, made = recording(f"catalog-item-{name}")["response"]["body"]["result"], call("GET", path).json()["result"]
    ours_by_type = {variable["type"]: variable for variable in made["variables"]}
    alike = [variable for variable in real["variables"] if variable["type"] in ours_by_type]
    agreed = sum(compare(variable, ours_by_type[variable["type"]], name) for variable in alike)
    assert all(variable.get("children") == ours_by_type[variable["type"]].get("children") for variable in alike), name
    assert agreed, f"catalog-item-{name}: nothing to compare"
    print(f"catalog-item-{name}: {agreed} values agree")

client = call("POST", "/api/now/table/oauth_entity", body={"name": "Check", "client_secret": "s"}).json()["result"]
grant = {"grant_type": "password", "username": "agent", "password": "demo-agent", "client_secret": "s"}
tokens = requests.post(f"{URL}/oauth_token.do", grant | {"client_id": client["client_id"]}, timeout=30).json()
print(f"oauth-token: {compare(recording('oauth-token')['response']['body'], tokens, 'oauth-token')} values agree")
