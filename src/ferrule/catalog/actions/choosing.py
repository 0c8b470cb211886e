"""Turns a request for a folder or a repository into one descriptor for each thing to install."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.sources.collection import Candidate, candidates, described
from ferrule.catalog.sources.origins import Origins
from ferrule.catalog.types.decisions import Answers, Decision
from ferrule.catalog.types.descriptor import Descriptor, Git, Local, is_bundle
from ferrule.catalog.types.reports import NeedsChoice
from ferrule.config.files import Warn, closest
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.events import Question
from ferrule.contracts.text import count


class Chosen(Struct, frozen=True):
    wanted: dict[str, Descriptor]
    """By the name under which each was offered."""
    apart: bool = False
    """One that fails spares the others."""
    left_out: str = ""
    """A sentence on the entries that `all` did not fetch."""


async def choose(descriptor: Descriptor, origins: Origins, answers: Answers, warn: Warn) -> Chosen:
    source = descriptor.source
    assert isinstance(source, Local | Git)
    if source.plugin is not None:
        return Chosen({source.plugin: replace(descriptor, kind="plugin")})
    if (
        origins.is_one_file(source)
        or is_bundle(source)
        or (isinstance(source, Git) and source.skill)
    ):
        return Chosen({"": descriptor})
    place = await origins.open(source)
    found = await candidates(place, descriptor.kind, warn)
    near, left_out = [it for it in found if not it.option.elsewhere], ""
    if descriptor.only is not None:
        taken = _named(found, descriptor.only)
    elif descriptor.all or len(near) == len(found) == 1:
        taken, left_out = near, _left_out([it for it in found if it.option.elsewhere])
    else:
        options = [await described(place, it.option) for it in found]
        question = Question("install", "Which of these?")
        answer = await answers.to(Decision("members", "", question, tuple(options)))
        if answer.values is None:
            raise NeedsChoice(options, (isinstance(source, Git) and source.subdirectory) or "")
        taken = _named(found, answer.values["names"])
    if not taken:
        raise FerruleError(f"Nothing was chosen, so nothing was changed. {left_out}".strip())
    if descriptor.id and len(taken) > 1:
        raise FerruleError("id: several are named by the source, so leave it out.")
    single = replace(descriptor, all=False, only=None)
    wanted = {
        it.option.name: replace(
            single, source=it.source, kind=it.option.kind, id=single.id or it.id
        )
        for it in taken
    }
    return Chosen(wanted, len(taken) > 1, left_out)


def _named(found: Sequence[Candidate], names: Sequence[str]) -> list[Candidate]:
    known = {it.option.path: it for it in found if it.option.path}
    known |= {it.option.name: it for it in found}
    for name in names:
        if name not in known:
            close = closest(name, known)
            hint = f"Did you mean {close}?" if close else "Leave it out to see the choices."
            raise NotFound(f"only: the source has no {name[:100]!r}. {hint}")
    return list({known[name].option.name: known[name] for name in names}.values())


def _left_out(elsewhere: Sequence[Candidate]) -> str:
    if not elsewhere:
        return ""
    how = advice(f", as with --only {elsewhere[0].option.name}", web="", terminal="")
    plugins = count(len(elsewhere), "plugin")
    return f"Left out {plugins} from other repositories. Choose those by name{how}."
