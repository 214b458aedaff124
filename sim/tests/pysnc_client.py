"""ServiceNow's own Python client queries, pages, inserts and updates against the simulator.

Usage: pysnc_client.py SIMULATOR_URL
"""

import sys

from pysnc import ServiceNowClient  # type: ignore[import-untyped]
from requests.adapters import HTTPAdapter


class WithoutTls(HTTPAdapter):
    """pysnc takes only https addresses, and the simulator speaks plain HTTP on loopback."""

    def send(self, request, *args, **kwargs):
        request.url = request.url.replace("https://", "http://", 1)
        return super().send(request, *args, **kwargs)


client = ServiceNowClient(sys.argv[1].replace("http://", "https://"), ("agent", "demo-agent"))
client.session.mount(client.instance, WithoutTls())

outage = client.GlideRecord("incident")
outage.add_query("priority", "1")
outage.add_active_query()
outage.query()
assert [(row.get_value("number"), row.get_display_value("cmdb_ci")) for row in outage] == [
    ("INC0010001", "Checkout API")
]

paged = client.GlideRecord("incident", batch_size=25)
paged.fields = ["sys_id"]
paged.query()
ids = [row.get_value("sys_id") for row in paged]
assert len(set(ids)) == len(ids) == paged.get_row_count() > 200

# A query too long for an address goes through the Batch API.
long = client.GlideRecord("incident")
long.add_query("sys_id", "IN", ",".join(ids + ids))
long.query()
assert sorted(row.get_value("sys_id") for row in long) == sorted(ids)

made = client.GlideRecord("incident")
made.initialize()
made.short_description = "Made by pysnc"
made.urgency = "1"
sys_id = str(made.insert())
made.work_notes = "Looked at it"
made.impact = "1"
made.update()

stored = client.GlideRecord("incident")
assert stored.get(sys_id)
assert (stored.get_value("short_description"), stored.get_value("priority")) == ("Made by pysnc", "1")
assert "Looked at it" in stored.get_display_value("work_notes")
print(f"pysnc paged through {len(ids)} incidents, and made and updated {stored.get_value('number')}")
