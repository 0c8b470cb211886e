"""`ferrule usage`: what was used, and what it cost."""

from argparse import ArgumentParser, Namespace
from typing import get_args

import msgspec

from ferrule.app import Project
from ferrule.app.usage import By, calls_of, moment_of, usage_of
from ferrule.cli.output import print_rows
from ferrule.contracts.text import dollars


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", choices=get_args(By), default="tool", help="what a row stands for (default: tool)")
    add("--since", metavar="7d", default="", help="a span in m, h, d or w, or a date")
    add("--calls", metavar="NAME", help="list each call of a skill, server, tool or plugin")


def run(args: Namespace, project: Project) -> int:
    since = moment_of(args.since)
    if args.calls is not None:
        rows = msgspec.to_builtins(calls_of(project, args.calls, since))
        columns = ["time", "caller", "tool", "arguments", "outcome"]
        columns += [name for name in ("reached", "refused") if any(it[name] for it in rows)]
        empty = f"No call of {args.calls} is on record. `ferrule usage` lists the names."
    else:
        rows = msgspec.to_builtins(usage_of(project, args.by, since).rows)
        columns = ["name", "uses", "failures", "denials", "seconds", "tokens"]
        columns += ["cost"] * any(it["cost_usd"] for it in rows)
        empty = "No use is on record."
        for row in () if args.json else rows:
            row |= {"tokens": f"{row['tokens']:,}", "seconds": f"{row['seconds']:.1f}"}
            row["cost"] = dollars(row["cost_usd"]) if row["cost_usd"] else ""
    print_rows(rows, columns, as_json=args.json, empty=empty)
    return 0
