"""Puts a session's question to the editor's user."""

from typing import Literal

from acp import Client, schema

from ferrule.acp.content import tool_content
from ferrule.app import Session
from ferrule.contracts.blocks import plain
from ferrule.contracts.events import Asked
from ferrule.contracts.operations import Answer

_KINDS: dict[str, Literal["allow_always", "reject_once"]] = {
    "s": "allow_always",
    "a": "allow_always",
    "n": "reject_once",
}


async def ask_permission(editor: Client, session: Session, asked: Asked, call_id: str) -> Answer:
    question = asked.question
    call = schema.ToolCallUpdate(
        tool_call_id=call_id,
        title=question.title,
        content=tool_content(question.blocks, session.state().workspace),
    )
    options = [
        schema.PermissionOption(
            option_id=it.key, name=it.label, kind=_KINDS.get(it.key, "allow_once")
        )
        for it in question.choices
    ]
    response = await editor.request_permission(
        session_id=session.id, tool_call=call, options=options
    )
    chosen = response.outcome.option_id if response.outcome.outcome == "selected" else "n"
    return Answer(asked.question_id, chosen)


async def ask_form(editor: Client, session: Session, asked: Asked) -> Answer:
    question = asked.question
    form = schema.ElicitationSchema.model_validate(question.form)
    response = await editor.create_elicitation(
        message=f"{question.title}\n{plain(question.blocks)}".strip(),
        mode=schema.ElicitationFormSessionMode(session_id=session.id, requested_schema=form),
    )
    if isinstance(response, schema.AcceptElicitationResponse):
        return Answer(asked.question_id, question.choices[0].key, values=response.content or {})
    return Answer(asked.question_id, "n")
