"""The policy applies the rules. This only reports on them."""

from collections.abc import Iterator, Sequence

from ferrule.config.rule_files import RuleFiles
from ferrule.contracts.advice import Fix
from ferrule.contracts.extension import Extension, Finding, SessionContext, TrustItem
from ferrule.contracts.operations import Prompt
from ferrule.contracts.setup import VERDICTS
from ferrule.contracts.text import count, one_line
from ferrule.policy import Policy
from ferrule.policy.claude_names import LACKING
from ferrule.system.sandbox.confinement import Confinement


class RuleNotices(Extension):
    def __init__(
        self, session: SessionContext, files: RuleFiles, policy: Policy, sandbox: Confinement
    ) -> None:
        self._session = session
        self._files = files
        self._policy = policy
        self._sandbox = sandbox

    async def start(self) -> None:
        self._tell()

    async def on_input(self, prompt: Prompt) -> None:
        self._tell()

    def trust_items(self) -> Sequence[TrustItem]:
        return [file.item for file in self._files.files() if file.item]

    def findings(self) -> Sequence[Finding]:
        found = []
        for file in self._files.files():
            verdicts = [rule.verdict for rule in file.rules if not rule.fault]
            counts = [count(n, f"{it} rule") for it in VERDICTS if (n := verdicts.count(it))]
            if counts:
                held = " The allow rules are held." if self._files.is_held(file) else ""
                text = f"{file.name}: read, {', '.join(counts)}.{held}"
                found.append(Finding("rules", "info", text))
        return found + [Finding("rules", "warning", it) for it in self._faults(every=True)]

    def _tell(self) -> None:
        for file in self._files.files():
            if self._files.is_held(file):
                self._session.notify(
                    f"The allow rules in {file.name} are held. Review them with {Fix('trust')}."
                )
        for fault in self._faults(every=False):
            self._session.notify(fault)

    def _faults(self, *, every: bool) -> Iterator[str]:
        """Without `every`, leaves out another agent's rules whose idleness costs nothing."""
        for file in self._files.files():
            yield from file.faults
        book = self._policy.book
        for rule, why in book.idle.items():
            harmless = rule.verdict == "allow" or rule.text.partition("(")[0] in LACKING
            if every or not (rule.claude_only and harmless):
                yield f"T{one_line(str(rule), 200)[1:]} has no effect: {why}."
        if self._policy.denies_paths() and (gap := self._sandbox.cannot_close()):
            yield (
                "Denied paths are closed to the file tools and to commands that name them. "
                f"A script can still reach them, because {gap}."
            )
