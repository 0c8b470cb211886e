"""Picks the keys out of an agent's settings, where most values are no secret."""

import re
from collections.abc import Iterator

from ferrule.system.secrets.secret_names import is_secret_name

_PAIR = r"""([A-Za-z][\w.-]*+)"?[ \t]*+[:=,]\s*+"?(?:(?i:bearer|basic|token) )?([^\s",]{8,}+)"""


def named_secrets_in(text: str) -> Iterator[str]:
    """The values that follow a secret's name, as a variable, a header or a flag."""
    for name, value in re.findall(f"(?<![\\w.])(?={_PAIR})", text):
        variable = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()
        is_secret = is_secret_name(variable) or variable.endswith(("AUTH", "AUTHORIZATION"))
        if is_secret and not re.fullmatch(r"[$~./-].*|[A-Z_]+|[a-z_]+", value):
            yield value
