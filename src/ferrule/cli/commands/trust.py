"""`ferrule trust`."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project, inspect
from ferrule.cli.output import confirm, print_outcome, print_rows, print_text
from ferrule.contracts.text import count


def configure(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-y", "--yes", action="store_true", help="approve without asking")
    add("--list", action="store_true", help="list the items and their states")
    add("--revoke", action="store_true", help="forget all trust in this workspace")


async def run(args: Namespace, project: Project) -> int:
    trust = project.trust
    if args.revoke:
        names = trust.revoke()
        text = f"No longer trusted: {', '.join(names) or 'nothing was'}."
        print_outcome(text, as_json=args.json, revoked=names)
        return 0
    async with inspect(project) as session:
        items = project.trust_items(session.extensions)
    pending = [item for item in items if trust.state(item) != "trusted"]
    if args.list or args.json:
        if args.yes:
            trust.approve(pending)
        rows = [
            {"name": it.name, "state": trust.state(it), "sha256": it.digest, "reads": it.variables}
            for it in items
        ]
        empty = "This workspace has nothing that needs trust."
        print_rows(rows, ("name", "state", "reads"), as_json=args.json, empty=empty)
    elif not pending:
        print_text("Nothing is new or changed.")
    elif confirm(f"Trust {count(len(pending), 'item')}?", trust.describe(pending), yes=args.yes):
        trust.approve(pending)
        print_text(f"Trusted: {', '.join(item.name for item in pending)}.")
    else:
        return 1
    return 0
