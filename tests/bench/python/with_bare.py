"""The floor: it sends as many bytes as a library must, parses nothing, and calls the tool and the listener."""

import asyncio
import json
from urllib.parse import urlsplit

TOOLS = json.dumps({"tools": "x" * 13_000})[:-1].encode()
HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nhost: model\r\ncontent-length: %09d\r\n\r\n"


class Connection(asyncio.Protocol):
    def __init__(self, on_delta):
        self.on_delta = on_delta

    def ask(self, transport, request):
        self.tail, self.deltas, self.asks = b"", 0, None
        self.ended = asyncio.get_running_loop().create_future()
        request[: len(HEAD % 0)] = HEAD % (len(request) - len(HEAD % 0))
        transport.write(request)
        return self.ended

    def data_received(self, data):
        data = self.tail + data
        for _ in range(data.count(b'"tok "')):
            self.deltas += 1
            self.on_delta("tok ")
        if b"lookup_0" in data:
            self.asks = "large" if b"large" in data else "small"
        self.tail = data[-5:]
        if self.tail == b"0\r\n\r\n":
            self.ended.set_result(None)


def connect(url, tools, on_delta):
    where, idle = (urlsplit(url).hostname, urlsplit(url).port), []

    async def run(prompt, history):
        opening = asyncio.get_running_loop().create_connection
        transport, connection = idle.pop() if idle else await opening(lambda: Connection(on_delta), *where)
        last = json.dumps({"role": "user", "content": prompt}).encode()
        request = bytearray().join([HEAD % 0, TOOLS, b',"messages":[', history, last, b"]}"])
        await connection.ask(transport, request)
        while connection.asks:
            result = await tools[0](connection.asks, None, 5)
            request[-2:] = b",%s]}" % json.dumps({"role": "tool", "content": result}).encode()
            await connection.ask(transport, request)
        idle.append((transport, connection))
        return "tok " * connection.deltas or "done"

    return run


def to_history(pairs):
    return b"".join(json.dumps({"role": role, "content": text}).encode() + b"," for role, text in pairs)
