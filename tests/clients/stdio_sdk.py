"""The official SDK drives `snowgate stdio` on two instances, in both protocol eras: stdio_sdk.py DEV_URL TEST_URL"""

import asyncio
import json
import os
import sys
import urllib.request

from mcp import Client, StdioServerParameters, types

dev, test = sys.argv[1:]
server = StdioServerParameters(command=os.environ["SNOWGATE"], args=["stdio"], env=dict(os.environ))
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def count(instance, title):
    url = f"{instance}/api/now/table/incident?short_description={title}"
    with opener.open(urllib.request.Request(url, headers={"Authorization": "Bearer demo-admin"})) as reply:
        return len(json.load(reply)["result"])


async def drive(mode):
    questions = []
    answers = [types.ElicitResult(action="decline"), types.ElicitResult(action="accept", content={"approve": True})]

    async def ask(_, params):
        questions.append(params.message)
        return answers.pop(0)

    async with Client(server, mode=mode, elicitation_callback=ask) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).structured_content

        assert [row["name"] for row in (await call("list_instances"))["records"]] == ["dev", "test"]
        assert (await call("get_context"))["url"] == dev
        new = {"table": "incident", "values": {"short_description": mode}, "confirm": True}
        assert (await call("create_record", **new, instance="dev"))["status"] == "done"
        await call("use_instance", name="test")
        assert (await call("query_records", table="incident", query=f"short_description={mode}"))["records"] == []
        record = (await call("create_record", **new, instance="test"))["record"]

        delete = {"table": "incident", "id": record["sys_id"]}
        preview = await call("delete_record", **delete)
        assert (preview["status"], preview["instance"], questions) == ("preview", "test", [])
        delete |= {"confirm": True, "preview_id": preview["preview_id"]}
        assert (await call("delete_record", **delete))["error"]["code"] == "E_USER_REJECTED"
        assert count(test, mode) == 1
        assert (await call("delete_record", **delete))["status"] == "done"
        assert (count(dev, mode), count(test, mode)) == (1, 0)
        assert len(questions) == 2 and all(test in text and record["number"] in text for text in questions), questions
        print(f"stdio at {client.protocol_version}: switched instance, declined a delete, then approved it")


for era in ("legacy", "auto"):
    asyncio.run(drive(era))
