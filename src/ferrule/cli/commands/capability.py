"""`ferrule capability`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from contextlib import suppress
from pathlib import Path

import msgspec

from ferrule.app import Project
from ferrule.catalog.shortform import from_short_form, from_text
from ferrule.catalog.storage import lockfile
from ferrule.catalog.types.descriptor import Assign, parse_descriptor, parse_request
from ferrule.catalog.types.reports import FileEntry, Listing
from ferrule.cli import installing
from ferrule.cli.output import print_blocks, print_json, print_rows, print_text
from ferrule.cli.stdin import read_stdin
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import count

_SOURCE = (
    "a folder or ZIP, a git URL, owner/repo, npm:NAME, pypi:NAME, browser, "
    "or a file (- for stdin) with MCP JSON or a descriptor"
)
_UP_TO_DATE = "All that is assigned here is up to date."


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    listing = actions.add_parser("list", help="list the catalog, and what files set up")
    listing.add_argument("--files", action="store_true", help="only what files set up")
    parser.set_defaults(files=False)
    for name, text in (
        ("inspect", "check a source; change nothing"),
        ("install", "install a source"),
    ):
        action = actions.add_parser(name, help=text)
        action.add_argument("source", metavar="SOURCE", help=_SOURCE)
        action.add_argument("--ref", help="a branch, tag or commit")
        action.add_argument("--subdirectory", metavar="DIR", help="a folder within the source")
        action.add_argument("--as-plugin", action="store_true", help="keep loose skills together")
        (installing.add_install_flags if name == "install" else installing.add_choice_flags)(action)
    by_id = {
        name: actions.add_parser(name, help=text)
        for name, text in (
            ("show", "show an entry, with each part of a plugin"),
            ("assign", "assign an entry or a plugin's part, and grant its tools or accept hooks"),
            ("remove", "unassign entries, or switch off parts of a plugin (PLUGIN:PART)"),
            ("enable", "let an entry be used where it is assigned"),
            ("disable", "switch an entry off in every project"),
            ("update", "show what has changed at the source, and take it for this project"),
        )
    }
    for name in ("show", "assign", "enable", "disable"):
        by_id[name].add_argument("id", metavar="ID")
    by_id["remove"].add_argument("ids", metavar="ID", nargs="+")
    which = by_id["update"].add_mutually_exclusive_group(required=True)
    which.add_argument("id", metavar="ID", nargs="?")
    which.add_argument("--all", action="store_true", help="every entry of this project")
    by_id["update"].add_argument("--everywhere", action="store_true", help="in other projects too")
    by_id["assign"].add_argument("--activate", action="store_true", help="enable it too")
    installing.add_grant_flags(by_id["assign"])
    by_id["remove"].add_argument("--uninstall", action="store_true", help="delete it too")
    by_id["remove"].add_argument(
        "--everywhere", action="store_true", help="with --uninstall: from other projects too"
    )
    installing.add_layer_flags(by_id["remove"])
    by_id["assign"].add_argument(
        "--explicit", action=BooleanOptionalAction, help="leave a skill to /ID and $ID"
    )
    for name in ("assign", "update"):
        by_id[name].add_argument("-y", "--yes", action="store_true", help="do not ask")
        installing.add_hook_flag(by_id[name])
    actions.add_parser("outdated", help="list the entries that have changed at their source")
    actions.add_parser("lock", help="write this project's assignments to its lockfile")


async def run(args: Namespace, project: Project) -> int:
    catalog = project.catalog
    match args.action:
        case "install":
            return await installing.install(project, args, _descriptor(args))
        case "inspect":
            return await _inspect(args, project)
        case "lock":
            return _lock(args, project)
        case "assign":
            raw = {"id": args.id, "activate": args.activate, "explicit": args.explicit}
            raw |= installing.grants_from(args)
            raw |= {"acceptHooks": False} if args.no_hooks else {}
            answers = installing.terminal_answers(yes=args.yes)
            outcome = await catalog.assign(parse_request(raw, Assign), answers)
        case "remove":
            if args.everywhere and not args.uninstall:
                raise FerruleError("--everywhere goes with --uninstall.")
            outcomes = catalog.remove_all(
                args.ids, uninstall=args.uninstall, everywhere=args.everywhere, layer=args.layer
            )
            return installing.print_outcomes(outcomes, args)
        case "enable" | "disable":
            outcome = catalog.set_enabled(args.id, args.action == "enable")
        case "update":
            return await _update(args, project)
        case _:
            return await _report(args, project)
    return installing.print_outcomes([outcome], args)


async def _report(args: Namespace, project: Project) -> int:
    catalog = project.catalog
    if args.action == "show":
        (found,) = await project.with_shadows([catalog.listing(args.id)])
        print_json(found) if args.json else print_blocks(found.blocks())
    elif args.action == "outdated":
        rows = msgspec.to_builtins(await catalog.outdated(installing.terminal_answers()))
        shown = [it | {"available": it["available"] or f"? {it['problem']}"} for it in rows]
        columns = ["id", "installed", "available"]
        print_rows(rows if args.json else shown, columns, as_json=args.json, empty=_UP_TO_DATE)
    elif args.json:
        print_json(
            await (project.in_files() if args.files else project.with_shadows(catalog.listings()))
        )
    else:
        listings = [] if args.files else await project.with_shadows(catalog.listings())
        rows = [*map(_row, listings), *map(_file_row, await project.in_files())]
        extra = [
            name
            for name in ("reach", "hooks", "holds", "off", "explicit", "waits_for", "shadowed_by")
            if any(row.get(name) for row in rows)
        ]
        empty = "Nothing is installed. Try `ferrule capability install --help`."
        columns = ["id", "kind", "enabled", "assigned", "layer", *extra, "origin"]
        print_rows(
            [dict.fromkeys(columns, "") | it for it in rows], columns, as_json=False, empty=empty
        )
    return 0


def _row(it: Listing) -> Json:
    switches = {"off": ", ".join(it.switches.off), "explicit": ", ".join(it.switches.explicit)}
    shown = {"holds": it.holds, "reach": it.confinement, "layer": it.layer or ""}
    return msgspec.structs.asdict(it) | shown | switches


def _file_row(it: FileEntry) -> Json:
    way = it.import_id and f" (ferrule import --remove {it.import_id})"
    return {"id": it.id, "kind": it.kind, "layer": "file", "origin": it.origin + way}


async def _update(args: Namespace, project: Project) -> int:
    confirms = not (args.json and args.yes)
    answers = installing.terminal_answers(confirms=confirms, yes=args.yes, hooks=not args.no_hooks)
    if args.id is not None:
        outcome = await project.catalog.update(args.id, answers, everywhere=args.everywhere)
        return installing.print_outcomes([outcome], args)
    outcomes = await project.catalog.update_all(answers, everywhere=args.everywhere)
    if args.json:
        print_json(outcomes)
    else:
        said = [it.message for it in outcomes if it.changed or it.failed]
        print_text("\n".join(said) or _UP_TO_DATE)
    return int(any(it.failed for it in outcomes))


def _descriptor(args: Namespace) -> Json:
    if args.source == "-":
        raw = from_text(read_stdin(), "stdin")
    else:
        raw = from_short_form(args.source, Path.cwd())
    raw |= {"kind": "plugin"} if args.as_plugin else {}
    source = raw.get("source")
    if not isinstance(source, dict):
        return raw
    source = installing.at_ref(source, args.ref)
    return raw | {
        "source": installing.within(source, args.subdirectory) if args.subdirectory else source
    }


async def _inspect(args: Namespace, project: Project) -> int:
    found = await project.catalog.inspect(
        parse_descriptor(_descriptor(args) | installing.choice_from(args)),
        installing.terminal_answers(),
    )
    if args.json:
        print_json(found[0] if len(found) == 1 else found)
    else:
        print_blocks(block for it in found for block in it.blocks())
    return 0


def _lock(args: Namespace, project: Project) -> int:
    places = lockfile.project_places(project.config.places)
    assigned = lockfile.current(places)
    with suppress(FerruleError):  # Writing it anew is also the way to mend a broken one.
        if dropped := ", ".join(name for name in lockfile.read(places) if name not in assigned):
            project.warn(f"No longer locked, because it is not assigned here: {dropped}.")
    path = lockfile.write(places, assigned.values())
    entries = lockfile.nested(assigned.values())
    for entry in entries:
        if not entry.portable:
            project.warn(f"{entry.id} is not portable: its source is outside the project and git.")
    if args.json:
        print_json(entries)
    else:
        print_text(f"Locked {count(len(entries), 'item')} in {path}.")
    return 0
