"""Lists and calls tools with the official Python SDK, in both protocol eras: python_sdk.py URL"""

import asyncio
import sys

import httpx2
from mcp.client.streamable_http import streamable_http_client

from mcp import Client


async def main(url):
    for mode in ("legacy", "auto"):
        async with (
            httpx2.AsyncClient(headers={"Authorization": "Bearer demo-agent"}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            assert (client.protocol_version == "2026-07-28") == (mode == "auto"), client.protocol_version
            tools = (await client.list_tools()).tools
            listed = await client.call_tool("list_incidents", {"limit": 3})
            assert len(listed.structured_content["records"]) == 3, listed
            assert (await client.call_tool("list_incidents", {"limt": 3})).is_error
            print(f"Python SDK at {client.protocol_version}: {len(tools)} tools, 3 incidents")


asyncio.run(main(sys.argv[1]))
