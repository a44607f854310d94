"""Calls tools with the official MCP client. Each line of input is a session, and each line of output is what came of it.

A session has a server, which is a URL or a command, the calls to make, and either a token or the email of a person who signs in.
"""
import asyncio
import json
import os
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth, BrowserAuth
from mcp.types import TextContent


def auth_of(session: dict[str, Any]) -> httpx2.Auth:
    if "token" in session:
        return BearerAuth(session["token"])
    visits = []

    async def visit(url: str) -> None:
        async with httpx2.AsyncClient(cookies={"user": session["person"]}, follow_redirects=True, timeout=60) as browser:
            await browser.get(url)

    async def open_url(url: str) -> None:
        visits.append(asyncio.create_task(visit(url)))

    return BrowserAuth("test", open_url=open_url)


def client_of(session: dict[str, Any]) -> Client:
    server, mode = session["server"], session.get("mode", "auto")
    if server.startswith("http"):
        return Client(server, mode=mode, auth=auth_of(session))
    env = {**os.environ, "TAPLAKE_TOKEN": session["token"]}
    return Client(StdioServerParameters(command=server, args=["mcp"], env=env), mode=mode)


async def run(session: dict[str, Any]) -> dict[str, Any]:
    try:
        async with client_of(session) as client:
            listed = await client.list_tools()
            tools = [tool.name for tool in listed.tools if tool.annotations and tool.annotations.read_only_hint]
            results = [await client.call_tool(name, arguments) for name, arguments in session["calls"]]
    except Exception as error:
        return {"failure": repr(error)}
    texts = ["".join(block.text for block in result.content if isinstance(block, TextContent)) for result in results]
    return {"tools": sorted(tools), "replies": texts}


for line in sys.stdin:
    print(json.dumps(asyncio.run(run(json.loads(line)))), flush=True)
