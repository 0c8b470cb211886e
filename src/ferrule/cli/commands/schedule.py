"""`ferrule schedule`."""

import time
from argparse import ArgumentParser, Namespace
from functools import partial

from ferrule.app import Host, Project
from ferrule.app.jobs import job_runner, run_job
from ferrule.cli.output import print_json, print_outcome, print_rows, print_text
from ferrule.config.projects import Registry
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.features.schedule.jobs import Rights, new_job
from ferrule.features.schedule.planner import add_durable, parse_lifetime
from ferrule.features.schedule.store import DurableJobStore
from ferrule.features.schedule.when import user_zone


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list the durable jobs")
    add = actions.add_parser(
        "add",
        help="add a durable job",
        epilog="--model, --base-url, --effort, --gate, --perms, --allow, --sandbox, --max-steps, "
        "--max-cost\nand --timeout are stored with the job, as is each setting that restricts it.",
    )
    add.add_argument("when", metavar="WHEN", help="'in 10m', 'at 17:30', 'every 1h' or cron fields")
    add.add_argument("job_prompt", metavar="PROMPT")
    add.add_argument("--expires", metavar="30d|never", help="of a recurring job (default: 7d)")
    for name, text in (
        ("cancel", "remove a job"),
        ("resume", "let a paused job fire again"),
        ("run", "run a job now, with its stored permissions"),
        ("log", "show a job's last runs"),
    ):
        actions.add_parser(name, help=text).add_argument("id", metavar="ID")


async def run(args: Namespace, project: Project) -> int:
    if not project.config.settings.schedule:
        raise FerruleError("Schedules are turned off. Unset FERRULE_SCHEDULE to use them.")
    store = DurableJobStore(project.config.places, project.trust, project.warn)
    match args.action:
        case "add":
            _add(args, project, store)
        case "cancel":
            with store.edit() as ledger:
                ledger.cancel(args.id)
            print_outcome(f"Cancelled job {args.id}.", as_json=args.json, cancelled=args.id)
        case "resume":
            with store.edit() as ledger:
                ledger.resume(args.id, time.time())
            print_outcome(f"Resumed job {args.id}.", as_json=args.json, resumed=args.id)
        case "run":
            return await _run_now(args, project, store)
        case "log":
            runs = store.read().runs(args.id)
            columns = ("time", "outcome", "session_id", "text")
            print_rows(runs, columns, as_json=args.json, empty="It has not run yet.")
        case _:
            rows = store.read().rows(durable=True)
            listed = ("id", "when", "next", "state", "prompt")
            print_rows(rows, listed, as_json=args.json, empty="Nothing is scheduled.")
    return 0


def _add(args: Namespace, project: Project, store: DurableJobStore) -> None:
    config = project.config
    job = new_job(
        args.job_prompt,
        args.when,
        now=time.time(),
        zone=user_zone(config.env),
        lifetime=parse_lifetime(args.expires),
        rights=Rights.of(config.settings),
    )
    said = add_durable(store, Registry(config.places.state, project.warn), config, job)
    if args.json:
        project.warn(said)
        print_json(next(row for row in store.read().rows(durable=True) if row["id"] == job.id))
    else:
        print_text(said)


async def _run_now(args: Namespace, project: Project, store: DurableJobStore) -> int:
    job = store.read().job(args.id)
    with store.running(job) as free:
        if not free:
            raise Conflict(f"Job {job.id} is running now. See `ferrule schedule log {job.id}`.")
        async with Host() as host:
            perform = partial(run_job, host.open_unattended, project.config)
            runner = job_runner(host.open_unattended, host.clock, project)
            done = await runner.run(job, perform, time.time())
    print_json(done) if args.json else print_text(done.text)
    return int(done.outcome != "ok")
