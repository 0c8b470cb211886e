"""The flags that set what a local MCP server may reach."""

from argparse import ArgumentParser, Namespace

from ferrule.contracts.messages import Json


def add_reach_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--allow-read", metavar="DIR", action="append", help="let a confined server read this")
    add("--allow-write", metavar="DIR", action="append", help="let it write this")
    add("--allow-host", metavar="HOST[:PORT]", action="append", help="let it connect to this")
    add("--confine", action="store_true", help="confine it, and take back earlier --allow flags")
    add("--unconfined", action="store_true", help="let it run with all of your rights")


def reach_from(args: Namespace, given: Json | None = None) -> Json:
    """The fields of a request. The flags add to the `reach` that a descriptor has `given`."""
    hosts = [it.strip() for text in args.allow_host or () for it in text.split(",")]
    lists = {"read": args.allow_read, "write": args.allow_write, "hosts": hosts}
    reach = dict(given) if isinstance(given, dict) else {}
    for kind, names in lists.items():
        if names:
            earlier = reach.get(kind)
            reach[kind] = [*earlier, *names] if isinstance(earlier, list) else names
    fields = {"reach": reach, "confine": args.confine, "unconfined": args.unconfined}
    return {key: value for key, value in fields.items() if value}
