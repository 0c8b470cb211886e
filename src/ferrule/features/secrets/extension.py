"""Keeps the redactor up to date with the secret files, before anything is shown."""

from ferrule.contracts.extension import Extension
from ferrule.contracts.operations import Prompt
from ferrule.contracts.tools import Call, Output
from ferrule.system.secrets.redact import Redactor
from ferrule.system.tree.survey import SensitiveFiles


class SecretValues(Extension):
    def __init__(self, survey: SensitiveFiles, redactor: Redactor) -> None:
        self._survey = survey
        self._redactor = redactor

    async def on_input(self, prompt: Prompt) -> None:
        await self._survey.glance()
        await self._survey.teach(self._redactor)

    async def before_tool(self, call: Call) -> None:
        await self._survey.catch_up()
        await self._survey.teach(self._redactor)

    async def after_tool(self, call: Call, output: Output) -> Output:
        await self.before_tool(call)  # The call may have made a secret file, and shown it.
        return output
