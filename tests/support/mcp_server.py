"""A stdio MCP server for tests. It imports no SDK, so it starts at once.

    python mcp_server.py [FOLDER | SPEC.json] [TOOL...]

A folder holds `spec.json`. A spec is read again at each request, so a test can change it. Its keys:

    tools         entries of tools/list. `does` picks a `do_*` method below, `result` is a whole
                  result, and with neither the reply is "NAME ARGUMENTS"
    prompts, resources (URI to text), instructions, page (entries in each)
    skills        entries of skills/list, whose files are among the resources
    era           "initialize" (default), or "discover" for the stateless revision alone
    revision      what `initialize` answers
    strangers     at a request of the other era: "refuse" (default), "ignore" or "exit"
    journal       a file that gets a JSON line for each start and each message
    banner        printed before each reply
    delay         seconds before it reads anything
    stubborn      it ignores the end of its input, and SIGTERM
    endless       its list of tools always has a next page
"""

import json
import os
import signal
import sys
import time

MODERN = "2026-07-28"


class Refuse(Exception):
    pass


def text(value):
    return {"content": [{"type": "text", "text": value}]}


class Server:
    def __init__(self, words, send=None):
        self.words = words
        self.send = send or self.print
        self.subscription = None

    @property
    def spec(self):
        spec = {"tools": []}
        for word in self.words:
            if word.endswith(".json") or "/" in word:
                with open(word if word.endswith(".json") else f"{word}/spec.json") as file:  # noqa: PTH123 (pathlib is slow to import)
                    spec |= json.load(file)
            else:
                spec["tools"].append(tool(word))
        return spec

    def print(self, message):
        sys.stdout.write(self.spec.get("banner", "") + json.dumps(message) + "\n")
        sys.stdout.flush()

    def record(self, entry):
        if path := self.spec.get("journal"):
            with open(path, "a") as file:  # noqa: PTH123
                file.write(json.dumps(entry) + "\n")

    def tell(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def ask(self, method, **params):
        self.send({"jsonrpc": "2.0", "id": "ask", "method": method, "params": params})
        for line in sys.stdin:
            self.record(message := json.loads(line))
            if message.get("id") == "ask":
                return message.get("result") or message["error"]
        return sys.exit()

    def handle(self, message):
        self.record(message)
        if "id" not in message or "method" not in message:
            return
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        try:
            result = self.answer(message["method"], message.get("params", {}), message["id"])
        except Refuse as refusal:
            self.send(reply | {"error": {"code": refusal.args[0], "message": refusal.args[1]}})
            return
        if result is not None:
            if self.spec.get("era") == "discover":
                result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} | result
            self.send(reply | {"result": result})

    def answer(self, method, params, request_id):
        spec = self.spec
        if method in ("initialize", "server/discover"):
            return self.greet(method, spec)
        if method == "subscriptions/listen":
            self.subscription = {"io.modelcontextprotocol/subscriptionId": request_id}
            return self.tell(
                "notifications/subscriptions/acknowledged",
                notifications=params["notifications"],
                _meta=self.subscription,
            )
        if method == "tools/list":
            start, size = int(params.get("cursor", 0)), spec.get("page", 10**6)
            more = start + size < len(spec["tools"]) or spec.get("endless")
            page = {"tools": spec["tools"][start : start + size]}
            return page | ({"nextCursor": str(min(start + size, 100_000))} if more else {})
        if method == "tools/call":
            return self.call(params, spec)
        if method == "skills/list":
            return {"skills": spec["skills"]}
        if method == "prompts/list":
            return {"prompts": spec["prompts"]}
        if method == "prompts/get":
            words = f"{params['name']} {json.dumps(params.get('arguments', {}))}"
            return {"messages": [{"role": "user", "content": {"type": "text", "text": words}}]}
        if method == "resources/list":
            return {"resources": [{"uri": uri, "name": uri} for uri in spec["resources"]]}
        if method == "resources/read":
            return {"contents": [{"uri": params["uri"], "text": spec["resources"][params["uri"]]}]}
        raise Refuse(-32601, "Method not found")

    def greet(self, method, spec):
        if not method.endswith(spec.get("era", "initialize")):
            if spec.get("strangers") == "exit":
                sys.exit(1)
            if spec.get("strangers") == "ignore":
                return None
            raise Refuse(-32601, "Method not found")
        offers = {kind: {} for kind in ("prompts", "resources") if kind in spec}
        offers |= {"extensions": {"io.modelcontextprotocol/skills": {}}} if "skills" in spec else {}
        result = {"capabilities": offers | {"tools": {"listChanged": True}}}
        result |= {"instructions": spec["instructions"]} if "instructions" in spec else {}
        if method == "server/discover":
            return result | {"supportedVersions": [MODERN]}
        return result | {
            "protocolVersion": spec.get("revision", "2025-11-25"),
            "serverInfo": {"name": "fake", "version": "1"},
        }

    def call(self, params, spec):
        entry = next((it for it in spec["tools"] if it.get("name") == params["name"]), None)
        if entry is None:
            raise Refuse(-32602, f"Unknown tool {params['name']}")
        if "does" in entry:
            return getattr(self, f"do_{entry['does']}")(params)
        return entry.get("result") or text(f"{entry['name']} {json.dumps(params['arguments'])}")

    def do_env(self, params):
        print(dict(os.environ), file=sys.stderr, flush=True)
        return text(json.dumps(dict(os.environ)))

    def do_read(self, params):
        try:
            with open(params["arguments"]["path"]) as file:  # noqa: PTH123
                return text(file.read())
        except OSError as error:
            return text(str(error)) | {"isError": True}

    def do_shell(self, params):
        import subprocess

        line = f"({params['arguments']['line']}) 2>&1"
        done = subprocess.run(["sh", "-c", line], input="", capture_output=True, text=True)
        return text(done.stdout) | {"isError": done.returncode != 0}

    def do_crash(self, params):
        """Leaves a grandchild that holds stdout."""
        if not os.fork():
            time.sleep(600)
        print("Error: out of cheese", file=sys.stderr, flush=True)
        os._exit(3)

    def do_hang(self, params):
        return None

    def do_big(self, params):
        return text("x" * 1_500_000 + " the answer is 4711 " + "y" * 1_500_000)

    def do_progress(self, params):
        token = params["_meta"]["progressToken"]
        self.tell(
            "notifications/progress", progressToken=token, progress=1, total=2, message="half"
        )
        time.sleep(0.05)
        return text("done")

    def do_announce(self, params):
        meta = {"_meta": self.subscription} if self.subscription else {}
        self.tell("notifications/tools/list_changed", **meta)
        time.sleep(0.05)
        return text("announced")

    def do_ask(self, params):
        """Sends the client the request that the arguments spell out, and returns its reply."""
        arguments = params["arguments"]
        if self.spec.get("era") != "discover":
            return text(json.dumps(self.ask(arguments["method"], **arguments.get("params", {}))))
        if "inputResponses" in params:
            return text(json.dumps(params["inputResponses"]["ask"]))
        return {"resultType": "input_required", "inputRequests": {"ask": arguments}}


def tool(name, description=None, **more):
    entry = {"name": name, "description": description or f"The {name} tool."}
    return entry | {"inputSchema": {"type": "object"}} | more


def main():
    server = Server(sys.argv[1:])
    stubborn = server.spec.get("stubborn")
    if stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    server.record({"method": "start", "pid": os.getpid()})
    time.sleep(server.spec.get("delay", 0))
    for line in sys.stdin:
        server.handle(json.loads(line))
    if stubborn:
        time.sleep(600)


if __name__ == "__main__":
    main()
