"""`ferrule doctor`. It exits 1 if something cannot work as it is set up."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.app.checks import diagnose
from ferrule.cli.output import print_json, print_text

_MARKS = {"info": "ok", "warning": "warning", "error": "error"}


def configure(parser: ArgumentParser) -> None:
    """It has only the shared flags."""


async def run(args: Namespace, project: Project) -> int:
    findings = await diagnose(project.config)
    if args.json:
        print_json(findings)
    else:
        for finding in findings:
            print_text(f"{_MARKS[finding.level]:<8}{finding.topic:<10} {finding.text}")
            if finding.fix:
                print_text(f"{'':<19}{finding.fix}")
    return int(any(finding.level == "error" for finding in findings))
