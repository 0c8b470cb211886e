"""The fake server of `tests/support`, with tools that misbehave in more ways."""

import json
import sys
import time

sys.path.insert(0, sys.argv.pop(1))
import mcp_server


class OddServer(mcp_server.Server):
    def __init__(self, words):
        super().__init__(words[:1])

    def handle(self, message):
        self.request_id = message.get("id")
        super().handle(message)

    def do_tick(self, params):
        for step in range(params["arguments"]["times"]):
            token = params["_meta"]["progressToken"]
            self.tell("notifications/progress", progressToken=token, progress=step)
            time.sleep(0.1)
        return mcp_server.text("done")

    def do_fail(self, params):
        self.send({"jsonrpc": "2.0", "id": self.request_id, "error": params["arguments"]})

    def do_nest(self, params):
        depth = params["arguments"]["depth"]
        value = '{"a]":[' * depth + "]}" * depth
        print(f'{{"result":{{"structuredContent":{value}}},', end="")
        print(f'"jsonrpc":"2.0","id":{self.request_id}}}', flush=True)

    def do_argv(self, params):
        self.do_fail({"arguments": {"code": 1, "message": json.dumps(sys.argv)}})


mcp_server.Server = OddServer
mcp_server.main()
