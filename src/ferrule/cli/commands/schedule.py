"""`ferrule schedule`."""

import time
from argparse import ArgumentParser, Namespace
from functools import partial

from ferrule.app import Host, Project
from ferrule.app.jobs import JobEdit, ProjectJobs, Rights, job_runner, run_job
from ferrule.cli.output import print_json, print_outcome, print_rows, print_text
from ferrule.contracts.errors import FerruleError
from ferrule.features.schedule.planner import entrust_to_daemon
from ferrule.features.schedule.timetable import Timetable, summary

_WHEN = "'in 10m', 'at 17:30', 'every 1h' or cron fields"
_CHANGES = {
    "stop": ("stop a job's present run", Timetable.stop, "stopped"),
    "cancel": ("end a job, and stop its run", Timetable.cancel, "cancelled"),
    "resume": ("let a paused job fire again", Timetable.resume, "resumed"),
    "forget": ("remove an ended job and its runs", Timetable.forget, "forgotten"),
}


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    parser.set_defaults(all=False)
    listing = actions.add_parser("list", help="list the durable jobs")
    listing.add_argument("--all", action="store_true", help="also those that have ended")
    add = actions.add_parser(
        "add",
        help="add a durable job",
        epilog="--model, --base-url, --effort, --gate, --perms, --allow, --sandbox, --max-steps, "
        "--max-cost\nand --timeout are stored with the job, as is each setting that restricts it.",
    )
    add.add_argument("when", metavar="WHEN", help=_WHEN)
    add.add_argument("job_prompt", metavar="PROMPT")
    add.add_argument("--expires", metavar="30d|never", help="of a recurring job (default: 7d)")
    edit = actions.add_parser(
        "edit",
        help="change a job, or schedule an ended one again",
        epilog="It takes the same settings as `add`. --allow, --ask and --deny add to the job's.",
    )
    edit.add_argument("id", metavar="ID")
    edit.add_argument("--when", metavar="WHEN", help=_WHEN)
    edit.add_argument("--prompt", dest="job_prompt", metavar="PROMPT", help="the new prompt")
    edit.add_argument("--expires", metavar="30d|never", help="counted from now")
    edit.add_argument("--reset", action="store_true", help="store all settings afresh, as `add`")
    for name, text in (
        ("run", "run a job now, with its stored permissions"),
        ("log", "show a job's last runs"),
        *((name, text) for name, (text, *_) in _CHANGES.items()),
    ):
        actions.add_parser(name, help=text).add_argument("id", metavar="ID")


async def run(args: Namespace, project: Project) -> int:
    if not project.config.settings.schedule:
        raise FerruleError("Schedules are turned off. Unset FERRULE_SCHEDULE to use them.")
    jobs = ProjectJobs(project, time.time)
    timetable = jobs.timetable
    match args.action:
        case "add":
            job = jobs.draft(JobEdit(args.job_prompt, args.when, args.expires, jobs.rights({})))
            _announce(args, project, timetable.add(job), timetable.row(job.id))
        case "edit":
            said = timetable.edit(args.id, _edit(args, project, jobs))
            _announce(args, project, said, timetable.row(args.id))
        case "run":
            return await _run_now(args, project)
        case "log":
            runs, columns = timetable.runs(args.id), ("time", "outcome", "session_id", "text")
            print_rows(runs, columns, as_json=args.json, empty="It has not run yet.")
        case action if action in _CHANGES:
            _, change, key = _CHANGES[action]
            print_outcome(change(timetable, args.id), as_json=args.json, **{key: args.id})
        case _:
            _list(args, timetable)
    return 0


def _list(args: Namespace, timetable: Timetable) -> None:
    rows, empty = timetable.rows(ended=args.all), "Nothing is scheduled."
    if not rows and timetable.rows(ended=True):
        empty += " `ferrule schedule list --all` has the jobs that have ended."
    columns = ("id", "when", "next", "state", "last", "prompt")
    shown = rows if args.json else list(map(summary, rows))
    print_rows(shown, columns, as_json=args.json, empty=empty)


def _edit(args: Namespace, project: Project, jobs: ProjectJobs) -> JobEdit:
    given, old = jobs.rights({}), jobs.timetable.job(args.id).rights
    changes = {it: getattr(given, it) for it in project.config.flags & {*Rights.__struct_fields__}}
    for rules in changes.keys() & {"allow", "ask", "deny"}:
        changes[rules] = list(dict.fromkeys(getattr(old, rules) + changes[rules]))
    rights = given if args.reset else jobs.rights(changes, args.id) if changes else None
    edit = JobEdit(args.job_prompt, args.when, args.expires, rights)
    if edit == JobEdit():
        raise FerruleError("Give --when, --prompt, --expires, or a setting such as --allow.")
    return edit


def _announce(args: Namespace, project: Project, said: str, row: object) -> None:
    said += entrust_to_daemon(project.config, project.warn)
    if args.json:
        project.warn(said)
        print_json(row)
    else:
        print_text(said)


async def _run_now(args: Namespace, project: Project) -> int:
    async with Host() as host:
        runner = job_runner(host.open_unattended, host.clock, project)
        done = await runner.run_now(args.id, partial(run_job, host.open_unattended, project.config))
    print_json(done) if args.json else print_text(done.text)
    return int(done.outcome != "ok")
