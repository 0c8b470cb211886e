from tests.support.user import write


def skill(folder, description="Does a thing", body="Body.", head=""):
    return write(folder / "SKILL.md", f"---\ndescription: {description}\n{head}\n---\n{body}\n")


def own(user, name, *parts, **named):
    """A skill of the project."""
    return skill(user.workspace / ".agents/skills" / name, *parts, **named)
