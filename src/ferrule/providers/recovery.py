"""What to leave out of a request whose form a provider has refused."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.messages import Image, Json, Message
from ferrule.contracts.models import Request
from ferrule.providers.efforts import LEVELS, accepted, level_for
from ferrule.providers.layout import DEFERRED, added_by, defers_tools
from ferrule.providers.memo import Memo, has_reasoning, image_digest
from ferrule.providers.optional import blamed
from ferrule.providers.quirks import HOUR, MONTH, Quirks
from ferrule.providers.target import ModelTarget

LEAST_REPLY = 1_024

_DEFERRAL = r"defer_loading|tool.reference|additional_tools|deferred|tool.search"
_WANTS_REASONING = (
    r"reasoning_content.{0,80}(passed back|missing|required)|missing.{0,20}reasoning_c"
)
_OLD_REASONING = (
    r"signature|encrypted.content|`?thinking`? blocks?|redacted_thinking|thinkchunk"
    r"|'rs_|type 'reasoning'|required 'reasoning' item"
)
_NO_IMAGES = (
    r"(not|n't) support.{0,30}(image|vision|multimodal)|support image input|not a multimodal"
    r"|(image|vision).{0,40}(not|only) (supported|enabled)"
    r"|unknown variant .image|content must be a string"
)
_MANY_IMAGES = r"too many images|number of images|(up to|at most|maximum of) \d+ image"
_EFFORT = r"effort|reasoning|think"
_IN_HISTORY = (
    r"(messages|input|contents)[.\[]\d|tool_(use|result|call)|(function|tool).(call|response)"
)


class RequestRefused(Struct, frozen=True):
    error: str
    """In lower case."""
    target: ModelTarget
    request: Request
    """As it was laid out."""
    body: Json
    memo: Memo


class Remedy(Struct, frozen=True):
    notice: str
    """Follows the model's name."""
    quirks: Quirks = Quirks()
    """What holds for every request to the model."""
    memo: Memo | None = None
    """What holds for this conversation."""
    seconds: float = MONTH


def remedy_for(refused: RequestRefused) -> Remedy | None:
    rules: tuple[Callable[[RequestRefused], Remedy | None], ...] = (
        *(_balance, _reply_limit, _deferral, _missing_reasoning, _optional_field),
        *(_old_reasoning, _images, _effort, _history),
    )
    return next(filter(None, (rule(refused) for rule in rules)), None)


def remarks(target: ModelTarget, request: Request) -> list[str]:
    """What the user should know, once, about how this model is being used."""
    said = []
    level = level_for(target, request.effort)
    asked = request.effort or (target.quirks.efforts is not None and target.profile.reasoning)
    if asked and level is None:
        said.append("has no levels of effort, so none is sent.")
    elif asked and asked not in (level, "on"):
        instead = "it only thinks or does not" if level == "on" else f"it gets {level}"
        said.append(f"has no effort {asked}: {instead}.")
    if plan := target.quirks.plan_limit:
        said.append(
            f"has a limit of {plan:,} tokens a minute in your plan, so requests stay under it."
        )
    return said


def _balance(refused: RequestRefused) -> Remedy | None:
    covered = re.search(r"can only afford (\d{1,9})\b", refused.error)
    if not covered or int(covered[1]) < LEAST_REPLY:
        return None
    limit = int(covered[1]) * 9 // 10
    if limit >= (refused.request.max_tokens or limit + 1):
        return None
    notice = f"may write only {limit:,} tokens a reply, since your balance is low. Add credit."
    return Remedy(notice, Quirks(longest_reply=limit), seconds=HOUR)


def _reply_limit(refused: RequestRefused) -> Remedy | None:
    sent, error = refused.body.get("max_tokens"), refused.error
    if not sent or not re.search(r"\bmax_tokens\b", error) or "afford" in error:
        return None
    if "max_completion_tokens" in error and re.search(r"unsupported|instead", error):
        needs = frozenset(["max_completion_tokens"])
        return Remedy("takes max_tokens only under another name.", Quirks(needs=needs))
    if limits := [n for n in map(int, re.findall(r"\b\d{3,9}\b", error)) if 500 < n < sent]:
        notice = f"writes at most {max(limits):,} tokens a reply."
        return Remedy(notice, Quirks(longest_reply=max(limits)))
    return None if refused.target.service.wire == "anthropic" else _leave_out("max_tokens")


def _deferral(refused: RequestRefused) -> Remedy | None:
    if defers_tools(refused.target, refused.request) and re.search(_DEFERRAL, refused.error):
        return _NOT_DEFERRED
    return None


def _missing_reasoning(refused: RequestRefused) -> Remedy | None:
    needs = frozenset(["reasoning_content"])
    if re.search(_WANTS_REASONING, refused.error) and not needs <= refused.target.quirks.needs:
        return Remedy("needs reasoning_content in each of its messages.", Quirks(needs=needs))
    return None


def _optional_field(refused: RequestRefused) -> Remedy | None:
    return _leave_out(*paths) if (paths := blamed(refused.body, refused.error)) else None


def _leave_out(*paths: str) -> Remedy:
    notice = f"refuses the field {paths[0].rpartition('.')[2]}, so it is left out."
    return Remedy(notice, Quirks(without=frozenset(paths)))


def _old_reasoning(refused: RequestRefused) -> Remedy | None:
    return _unreasoned(refused) if re.search(_OLD_REASONING, refused.error) else None


def _unreasoned(refused: RequestRefused) -> Remedy | None:
    if not any(map(has_reasoning, refused.request.messages)):
        return None
    notice = "refused its earlier reasoning, so the conversation goes on without that."
    return Remedy(notice, memo=replace(refused.memo, refused_reasoning=True))


def _images(refused: RequestRefused) -> Remedy | None:
    messages, error = refused.request.messages, refused.error
    every = list(_image_digests(messages))
    if every and re.search(_NO_IMAGES, error) and not re.search(r"format|type|size", error):
        return Remedy("takes no images, so they are left out.", Quirks(frozenset(["images"])))
    if not every or not re.search(r"image|vision|pixels|content must be a string", error):
        return None
    own = [at for at, message in enumerate(messages) if message.model == refused.target.name]
    if re.search(_MANY_IMAGES, error):
        dropped, what = every[: (len(every) + 1) // 2], "so many images, so the oldest are"
    else:
        unseen = list(_image_digests(messages[max(own, default=0) :]))
        dropped, what = unseen or every, "an image, so it is"
    memo = replace(refused.memo, refused_images=(*refused.memo.refused_images, *dropped))
    return Remedy(f"refused {what} left out.", memo=memo)


def _image_digests(messages: tuple[Message, ...]) -> Iterator[str]:
    return (image_digest(part) for it in messages for part in it.parts if isinstance(part, Image))


def _effort(refused: RequestRefused) -> Remedy | None:
    target, error = refused.target, refused.error
    sent = level_for(target, refused.request.effort)
    if sent is None or not re.search(_EFFORT, error) or re.search(_IN_HISTORY, error):
        return None
    words = {"none": "off", "disabled": "off", "default": "on"}
    named = {words.get(word, word) for word in re.findall(r"\w+", error)} - {"on"}
    listed = [level for level in LEVELS if level in named and level != sent]
    if len(listed) > 1:
        levels = tuple(listed)
    elif re.search(r"none\W+or\W+default", error) and sent not in ("off", "on"):
        levels = ("off", "on")
    elif sent in named or sent == "off":
        levels = tuple(level for level in accepted(target) if level != sent)
    else:
        levels = ()
    if levels == accepted(target):
        levels = ()
    return Remedy("", Quirks(efforts=levels))


def _history(refused: RequestRefused) -> Remedy | None:
    """The error says only that the fault is somewhere in the history, or says nothing at all."""
    messages = refused.request.messages
    in_history = re.search(_IN_HISTORY, refused.error)
    if in_history and (remedy := _unreasoned(refused)):
        return remedy
    if any(added_by(message, refused.target) for message in messages):
        return _NOT_DEFERRED
    if not (in_history and any(message.calls for message in messages)):
        return None
    notice = "refused the form of earlier tool calls, so they are sent as plain text."
    return Remedy(notice, memo=replace(refused.memo, refused_calls=True))


_NOT_DEFERRED = Remedy(
    "takes no deferred tools here, so a tool that is found restarts its cache.",
    Quirks(without=frozenset([DEFERRED])),
)
