"""`ferrule rules`: the rules in force, and forgetting one that the answer "always" made."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_outcome, print_rows
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.messages import Json


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show every rule in force, with its file")
    revoke = actions.add_parser("revoke", help="forget a rule")
    revoke.add_argument("rule", nargs="*", help="its text, or its number in the list")
    revoke.add_argument("--all", action="store_true", help="forget all of this project's rules")


def run(args: Namespace, project: Project) -> int:
    store = project.policy.rules
    rules = store.all()
    if args.action != "revoke":
        rows: list[Json] = [
            {"number": number, "verdict": "allow", "rule": rule, "file": None}
            for number, rule in enumerate(rules, 1)
        ]
        written = ((it.verdict, it.text, it.origin) for it in project.rule_files.in_force())
        rows += [
            {
                "number": None,
                "verdict": verdict,
                "rule": text,
                "file": origin or "(flag or variable)",
            }
            for verdict, text, origin in dict.fromkeys(written)
        ]
        empty = 'No rules. The answer "always" to a permission question makes one.'
        print_rows(rows, ("number", "verdict", "rule", "file"), as_json=args.json, empty=empty)
        return 0
    revoked = rules if args.all else [_named(" ".join(args.rule), rules)]
    store.revoke(revoked)
    text = "\n".join(f"Revoked: {rule}" for rule in revoked) or "There were no rules."
    print_outcome(text, as_json=args.json, revoked=revoked)
    return 0


def _named(name: str, rules: list[str]) -> str:
    if not name:
        raise FerruleError("Name a rule by its text or number, or give --all.")
    for number, rule in enumerate(rules, 1):
        if name in (rule, str(number)):
            return rule
    raise NotFound(
        f"This project has no rule {name!r} that can be revoked. See `ferrule rules list`."
    )
