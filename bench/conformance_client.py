"""The client that the conformance runner starts: Ferrule's own, with a scripted user.

It writes the entry that a user would, connects, calls every tool, accepts every form with its
defaults, and follows a login page's redirects in place of a browser.
"""

import asyncio
import json
import os
import sys
import tempfile

import httpx2

from ferrule.app import Project
from ferrule.config import load_config
from ferrule.config.document import parse_document
from ferrule.contracts.operations import Answer
from ferrule.mcpclient import Listener, ServerError, connect, parse_servers

SAMPLES = {"number": 2, "integer": 2, "boolean": True, "array": [], "object": {}}
CREDENTIALS = {
    "client_id": "clientId",
    "client_secret": "clientSecret",
    "private_key_pem": "privateKey",
    "signing_algorithm": "signingAlgorithm",
    "idp_client_id": "idpClientId",
    "idp_id_token": "idpIdToken",
    "idp_token_endpoint": "idpTokenEndpoint",
}


def entry_for(url, scenario, context):
    oauth = {key: context[given] for given, key in CREDENTIALS.items() if given in context}
    if "client-credentials" in scenario:
        oauth["grant"] = "client_credentials"
    if "idp_id_token" in context:
        oauth["grant"] = "token_exchange"
    if "cimd" in scenario:
        oauth["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
    text = json.dumps({"peer": {"url": url, "oauth": oauth}})
    return parse_servers(parse_document(text, "the scenario"), warn)["peer"]


def sample_calls(tools):
    for tool in tools.values():
        properties = tool.schema.get("properties", {})
        required = tool.schema.get("required", ())
        values = {name: SAMPLES.get(str(properties[name].get("type")), "x") for name in required}
        if tool.name == "json_schema_echo":  # It asks for another tool's schema, as we hold it.
            values = {"schema": tools["json_schema_2020_12_tool"].schema}
        yield {"name": tool.name, "arguments": values}


def warn(text):
    print(text, file=sys.stderr)


async def accept(question):
    return Answer("", "y")


async def browse(url):
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        await browser.get(url)
    return True


async def exercise(server, context):
    offered = server.definitions
    for call in context.get("toolCalls") or sample_calls(offered.tools):
        try:
            print((await server.call(call["name"], call["arguments"])).text)
        except ServerError as error:
            warn(error)
    for name in offered.prompts:
        await server.prompt(name, {})
    for resource in await server.resources() if offered.resources else ():
        if "uri" in resource:
            await server.read(resource["uri"])


async def main(home):
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    entry = entry_for(sys.argv[-1], os.environ["MCP_CONFORMANCE_SCENARIO"], context)
    project = Project(load_config(home, env={"HOME": home}), warn)
    listener = Listener(warn=warn, ask=accept, open_url=browse)
    async with connect("peer", entry, project.config, project.spawner, listener) as server:
        await exercise(server, context)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            asyncio.run(main(folder))
        except ServerError as error:
            sys.exit(str(error))
