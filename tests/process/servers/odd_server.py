"""A stdio MCP server that does what the SDK would not:  odd_server.py BEHAVIOUR_AS_JSON"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

behaviour = json.loads(sys.argv[1])
pids = [os.getpid()]
if behaviour.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if behaviour.get("child"):
    pids.append(subprocess.Popen(["sleep", "60"], stdin=subprocess.DEVNULL).pid)
if path := behaviour.get("pids"):
    Path(path + ".draft").write_text(json.dumps(pids))
    os.rename(path + ".draft", path)
while "after" in behaviour and not Path(behaviour["after"]).exists():
    time.sleep(0.005)
print("a banner that is no JSON", flush=True)


def call(name, arguments):
    if arguments.get("die"):
        sys.exit(f"cannot go on with {os.environ.get('TOKEN')}")
    blocked = list(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    facts = {"name": name, "env": dict(os.environ), "cwd": os.getcwd(), "args": sys.argv[2:], "blocked": blocked}
    text = "x" * arguments.get("size", 0) or json.dumps(facts)
    return arguments.get("answer", {"result": {"content": [{"type": "text", "text": text}]}})


def answer(method, params):
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
    if "instructions" in behaviour:
        about["instructions"] = behaviour["instructions"]
    if method == "initialize" and not behaviour.get("discovery"):
        return {"result": {"protocolVersion": "2024-11-05", **about}}
    if method == "server/discover" and behaviour.get("discovery"):
        cache = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return {"result": {"supportedVersions": ["2026-07-28"], **about, **cache}}
    if method == "tools/list":
        tools = behaviour.get("tools", ["facts"])
        tools = [{"name": tool, "inputSchema": {"type": "object"}} if isinstance(tool, str) else tool for tool in tools]
        cursor = params.get("cursor", "") + "x" if behaviour.get("endless") else behaviour.get("cursor")
        return {"result": {"tools": tools, "nextCursor": cursor}}
    if method == "tools/call":
        return call(params["name"], params["arguments"])
    return {"error": {"code": -32601, "message": "no such method"}}


for request in map(json.loads, sys.stdin):
    if raw := request.get("params", {}).get("arguments", {}).get("raw"):
        os.write(1, f'{{"jsonrpc":"2.0","id":{request["id"]},{raw}}}\n'.encode("latin-1"))
    elif "id" in request:
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if behaviour.get("stubborn"):
    time.sleep(60)
elif path:
    Path(path + ".ended").touch()
