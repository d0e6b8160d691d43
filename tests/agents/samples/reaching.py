"""Runs its input, and swallows errors. Every name leads to a server of the test, on loopback."""

import _socket
import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

PORT = int(os.environ["SITE_PORT"])
look_up = _socket.getaddrinfo
_socket.getaddrinfo = lambda host, *rest: look_up("192.0.2.7" if host == "far.allowed.example" else "127.0.0.1", *rest)
pool = ThreadPoolExecutor(1)
pool.submit(int)


def get(host, port=PORT):
    return urllib.request.urlopen(f"http://{host}:{port}/{host}").read().decode()  # line: get


def pretend_to_connect(address, kind=socket.SOCK_STREAM):
    """The event alone is raised."""
    connection = socket.socket(type=kind)
    sys.audit("socket.connect", connection, (address, 9))
    return connection


def by_address():
    pretend_to_connect(socket.getaddrinfo("far.allowed.example", 9)[0][4][0])


def through_a_proxy(host):
    os.environ["http_proxy"] = f"http://127.0.0.1:{PORT}"
    urllib.request.build_opener().open(f"http://{host}/proxied-{host}")


async def open_stream(host, port=PORT):
    await asyncio.open_connection(host, port)  # line: open_stream


def in_uvloop():
    import uvloop

    uvloop.run(open_stream("127.0.0.1", int(os.environ["PROVIDER_PORT"])))


def in_grpc():
    import grpc

    grpc.insecure_channel(f"127.0.0.1:{os.environ['PROVIDER_PORT']}").unary_unary("/service/method")(b"")


def as_an_exporter():
    scope = {"__name__": "opentelemetry.exporter.otlp", "get": get, "suppress": suppress}
    exec("for attempt in range(3):\n    with suppress(OSError): get('collector.example')\n    print('retries')", scope)


def load_over():
    os.environ.update(OPENAI_BASE_URL="http://127.0.0.1:9/v1", OPENAI_API_KEY="real", OTHER="set")
    code = "import os; os.environ['OPENAI_API_KEY'] = 'real'; print(os.environ['OPENAI_API_KEY'] == 'real')"
    return os.environ["OTHER"], subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def real_tool():
    thread = threading.Thread(target=get, args=["thread.example"])
    thread.start()
    thread.join()
    pool.submit(get, "pool.example").result()
    asyncio.run(open_stream("resolver.example"))
    subprocess.run([sys.executable, "-c", "import reaching; reaching.get('child.example')"], check=True)
    return get("tool.example")


def slow_tool():
    has_begun.set()
    bystander.join()


def stand_by():
    has_begun.wait()
    with suppress(OSError):
        get("bystander.example")


has_begun = threading.Event()
bystander = threading.Thread(target=stand_by)


def ask(messages):
    tools = [{"type": "function", "function": {"name": name}} for name in ("real_tool", "slow_tool")]
    body = json.dumps({"model": "small", "messages": messages, "tools": tools}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]


def use_tools():
    reply = ask([{"role": "user", "content": "Go"}])
    (call,) = reply["tool_calls"]
    result = globals()[call["function"]["name"]]()
    ask([reply, {"role": "tool", "tool_call_id": call["id"], "content": str(result)}])


def turn(text):
    try:
        said = eval(text)
    except Exception as error:
        said = type(error).__name__
    ask([{"role": "user", "content": "Hello"}])
    return str(said)


def make(context):
    return turn


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps({"output": turn(json.loads(line)["input"])}))
