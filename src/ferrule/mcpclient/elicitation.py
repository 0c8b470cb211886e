"""A server's request for input, as a question to the user."""

from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Answer


def question(server: str, request: Json) -> Question:
    blocks, title = [TextBlock(request["message"])], f"MCP server {server} asks"
    if "url" in request:
        blocks.append(TextBlock(f"Open this page if you trust it: {request['url']}"))
    choices = (Choice("y", "Done" if "url" in request else "Send"), Choice("n", "Decline"))
    form = request.get("requestedSchema")
    return Question("elicitation", title, tuple(blocks), choices, form, user_only=True)


def reply(asked: Question, answer: Answer | None) -> Json:
    """Fields that the user left out get their defaults, and only the form's own are sent."""
    if answer is None or answer.choice != "y":
        return {"action": "decline" if answer else "cancel"}
    if asked.form is None:
        return {"action": "accept"}
    given = answer.values or {}
    values = {
        name: given.get(name, field.get("default"))
        for name, field in asked.form.get("properties", {}).items()
    }
    return {"action": "accept", "content": {k: v for k, v in values.items() if v is not None}}
