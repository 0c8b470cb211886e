"""Keeps literal secrets out of the catalog and the lockfile."""

import re
from typing import Any

from ferrule.contracts.errors import FerruleError
from ferrule.mcpclient.literals import named_values, secret_in, without_variables
from ferrule.system.secrets.redact import Redactor
from ferrule.system.secrets.secret_values import SHORTEST


def refuse_literal_secrets(entry: Any, where: str, redact: Redactor) -> None:
    """Raises if a server's entry, given as plain JSON, holds a secret in place of a variable."""
    for field, name, value in named_values(entry, where, ""):
        if _is_secret(name, value, redact):
            variable = re.sub(r"\W", "_", name).strip("_").upper() or "TOKEN"
            variable = "PASSWORD" if variable == "PWD" else variable  # PWD is the shell's own.
            raise FerruleError(
                f"{field} holds a literal secret, which would be stored. Write "
                f"${{{variable}}} there, and set {variable} in the environment."
            )


def secrets_in_command(text: str, redact: Redactor) -> list[str]:
    """The words of a hook's command line or of a rule that are secrets, or hold one."""
    words = [
        it.strip("\"'")
        for it in re.findall(r"""[\w-]+=["'][^"']*|"[^"]*"|'[^']*'|[^\s()]+""", text)
    ]
    found = (it for _, name, it in named_values(words, "", "") if _is_secret(name, it, redact))
    return [it for it in found if redact(it) != it or (len(it) >= SHORTEST and "$" not in it)]


def _is_secret(name: str, value: str, redact: Redactor) -> bool:
    literal = without_variables(value)
    has_password = re.search(r"://[^/@\s]*:[^/@\s]+@", literal)
    return bool(has_password or secret_in(name, literal)) or redact(literal) != literal
