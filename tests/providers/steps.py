"""What the tests of hosted providers have in common."""

import base64
import io

from PIL import Image as pillow

from ferrule.contracts.events import Notice
from ferrule.contracts.messages import Image
from tests.support.user import turn, write


def picture(size=(60, 40), kind="PNG", colour="red"):
    pillow.new("RGB", size, colour).save(file := io.BytesIO(), kind)
    return file.getvalue()


def image(*args, **options):
    return Image("image/png", base64.b64encode(picture(*args, **options)).decode())


def hidden_tools(user, *names):
    """Script tools among too many others to be sent before a search or a prompt has found them."""
    for name in names:
        write(user.config_dir / f"tools/{name}.sh", f"echo {name} ran", 0o755)
        write(user.config_dir / f"tools/{name}.md", f"Gives the {name} report.")
        write(user.config_dir / f"tools/{name}.meta", "read")
    for number in range(12):
        write(user.config_dir / f"tools/other{number}.sh", "true", 0o755)
        field = {"type": "string", "description": "Nothing at all. " * 500}
        schema = {"type": "object", "properties": {"text": field}}
        write(user.config_dir / f"tools/other{number}.schema.json", schema)


def profile(user, **fields):
    write(user.config_dir / "model_profiles.json", {"profiles": [{"match": "*", **fields}]})


def warnings(events):
    return [it.text for it in events if isinstance(it, Notice) and it.level == "warning"]


async def finished(session, text):
    seen = await turn(session, text)
    assert seen.end.stopped == "finished", seen.end.error
    return seen
