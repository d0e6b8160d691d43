"""An MCP server with one tool. It imports no SDK, so that it starts at once."""

import json
import sys
from pathlib import Path

TOOL = {"name": "get_weather", "inputSchema": {"type": "object", "properties": {"city": {"type": "string"}}}}

for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "Unknown method"}}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "sky", "version": "1"}}
        reply = {"result": {"protocolVersion": request["params"]["protocolVersion"], **about}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": [TOOL]}}
    elif request["method"] == "tools/call":
        Path("real-tool-ran").touch()
        reply = {"result": {"content": [{"type": "text", "text": "snow"}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
