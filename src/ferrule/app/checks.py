"""What `ferrule doctor` looks at."""

from contextlib import AsyncExitStack

from ferrule.app import connections
from ferrule.app.host import inspect
from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.config.load import misspelt_variables
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Finding
from ferrule.providers import check_model
from ferrule.system import extras


async def diagnose(config: Config) -> list[Finding]:
    warnings = [*config.warnings, *misspelt_variables(config.env)]
    project = Project(config, warnings.append)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(project.aclose)
        try:
            session = await stack.enter_async_context(inspect(project, model=True))
            findings = [await check_model(config, session.model)]
        except FerruleError as error:
            session = await stack.enter_async_context(inspect(project))
            findings = [Finding("model", "error", str(error))]
        findings += [
            Finding("install", "info", missing)
            for extra in extras.ALL
            if (missing := extra.why_missing())
        ]
        findings += project.spawner.sandbox.findings()
        findings += [
            Finding(
                "trust", "warning", f"{item.name} is {state}, and held.", "Run `ferrule trust`."
            )
            for item in project.trust_items(session.extensions)
            if (state := project.trust.state(item)) != "trusted"
        ]
        findings += [found for extension in session.extensions for found in extension.findings()]
        findings += connections.findings(project)
        warnings += session.notices()
    told = "\n".join(f"{finding.text} {finding.fix}" for finding in findings)
    return findings + [
        Finding("config", "warning", text) for text in dict.fromkeys(warnings) if text not in told
    ]
