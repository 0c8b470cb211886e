"""What a job is, and how one is made or changed."""

import hashlib
import os
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ferrule.contracts.advice import advice
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import count, encodable
from ferrule.features.schedule.rights import Rights
from ferrule.features.schedule.when import local_time, parse_duration, parse_when

LONGEST_PROMPT = 16_000
LIFETIME = 7 * 86_400
_ID = "1 to 40 letters, digits, _ and -"

Moment = Annotated[float, Meta(ge=0, le=1e11)]


class Job(Struct, frozen=True):
    id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,40}\Z", description=_ID)]
    prompt: str
    when: str
    zone: str
    created: Moment
    expires: Moment | None = None
    session: str = ""
    """The session that made it. While that one is open, the prompt enters it."""
    rights: Rights = Rights()

    @property
    def digest(self) -> str:
        """Of all that is stored, so it holds only while the format's fields stay as they are."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()

    @property
    def recurs(self) -> bool:
        return parse_when(self.when).recurs

    def due_after(self, moment: float) -> float | None:
        return parse_when(self.when).after(moment, self.created, self.zone)


class SeenJob(Struct, frozen=True):
    """A job as an editor showed it."""

    digest: str
    ended: bool = False


class JobEdit(Struct, frozen=True):
    """What is None stays as it is."""

    prompt: str | None = None
    when: str | None = None
    expires: str | None = None
    """A duration from now, or `never`."""
    rights: Rights | None = None


def new_job(
    edit: JobEdit, *, now: float, zone: str, session: str = "", name: str | None = None
) -> Job:
    name, rights = name or os.urandom(3).hex(), edit.rights or Rights()
    job = Job(name, _prompt(edit.prompt or ""), _when(edit.when or ""), zone, now, None, session)
    return _checked(replace(job, expires=_expiry(job, edit.expires, now), rights=rights), now)


def edited(job: Job, edit: JobEdit, now: float) -> Job:
    """A new time counts from now. With new rights, the job no longer enters its session."""
    before = job
    if edit.prompt is not None:
        job = replace(job, prompt=_prompt(edit.prompt))
    if edit.rights not in (None, job.rights):
        job = replace(job, rights=edit.rights, session="")
    if edit.when is not None:
        job = replace(job, when=_when(edit.when), created=now)
    if edit.expires or job.recurs != before.recurs:
        job = replace(job, expires=_expiry(job, edit.expires, now))
    return _checked(job, now) if edit.when or (edit.expires and job.recurs) else job


def revived(job: Job, edit: JobEdit, now: float) -> Job:
    """An ended job begins again, in sessions of its own."""
    prompt = job.prompt if edit.prompt is None else edit.prompt
    when = job.when if edit.when is None else edit.when
    whole = JobEdit(prompt, when, edit.expires, edit.rights or job.rights)
    return new_job(whole, now=now, zone=job.zone, name=job.id)


def announcement(job: Job, due: float | None) -> str:
    text = f"Scheduled job {job.id} ({job.when}), due at {local_time(due, job.zone)}."
    if job.expires:
        days, rest = divmod(round(job.expires - job.created), 86_400)
        after = "" if rest else f" after {count(days, 'day')},"
        return f"{text} It expires{after} on {local_time(job.expires, job.zone)}."
    return text


def _prompt(text: str) -> str:
    if not 0 < len(text.strip()) <= LONGEST_PROMPT:
        raise FerruleError(f"A job's prompt takes 1 to {LONGEST_PROMPT:,} characters.")
    return encodable(text.strip())


def _when(text: str) -> str:
    parse_when(text)
    return " ".join(text.split())


def _expiry(job: Job, text: str | None, now: float) -> float | None:
    text = (text or "").strip().lower()
    lifetime = None if text == "never" else parse_duration(text) if text else LIFETIME
    return now + lifetime if lifetime and job.recurs else None


def _checked(job: Job, now: float) -> Job:
    due = job.due_after(now)
    if due is None:
        raise FerruleError(f"{job.when!r} never comes. Check its day and month.")
    if job.expires and due > job.expires:
        fix = advice("The user can allow longer with --expires.", web="Choose another Expires.")
        raise FerruleError(
            f"{job.when!r} does not come before the job expires, "
            f"on {local_time(job.expires, job.zone)}. {fix}"
        )
    return job
