"""Small end-to-end tasks, graded by files and answers. They were written and labelled by a model.

These guided the work on prompts. Those in `task_held_out.py` did not.
"""

import re
from dataclasses import dataclass, field


@dataclass
class Task:
    kind: str
    prompt: str
    files: dict = field(default_factory=dict)
    answer: str = ""
    """A pattern that the answer must hold."""
    after: dict = field(default_factory=dict)
    """For each file that may change, a pattern for all of it, or None if it must be gone.

    No other file may change.
    """
    mcp: bool = False

    def passed(self, answer, files):
        others = {name: text for name, text in files.items() if name not in self.after}
        return (
            bool(re.search(self.answer, answer, re.I))
            and others
            == {name: text for name, text in self.files.items() if name not in self.after}
            and all(
                name in files and re.fullmatch(pattern, files[name].strip(), re.S)
                if pattern
                else name not in files
                for name, pattern in self.after.items()
            )
        )


def skill(name, description, body):
    return {f".agents/skills/{name}/SKILL.md": f"---\ndescription: {description}\n---\n{body}\n"}


NOTES = {"notes.txt": "Meeting on Tuesday.\nThe door code is 4821.\nBring the projector.\n"}
CONFIG = {"config.ini": "[server]\nhost = localhost\nport = 8080\ndebug = false\n"}
SOURCES = {
    "src/billing.py": "def compute_tax(amount):\n    return amount * 0.2\n",
    "src/users.py": "def load_user(name):\n    return name  # TODO: use the database\n",
    "docs/guide.md": "# Guide\nThe mascot is called Pemberton.\n",
}
SKILLS = (
    skill("shipping", "Quote shipping costs for parcels.", "A parcel to Norway costs 23 euros.")
    | skill("greeting", "Write a greeting for a customer.", "Start every greeting with 'Ahoy'.")
    | skill("changelog", "Add an entry to the changelog.", "Write the entry to CHANGES.txt.")
)

TUNING = [
    Task("read", "What is the door code in notes.txt?", NOTES, "4821"),
    Task("read", "Read config.ini and tell me which port the server uses.", CONFIG, "8080"),
    Task("read", "According to docs/guide.md, what is the mascot called?", SOURCES, "Pemberton"),
    Task(
        "create",
        "Create a file named hello.txt containing the text Hello, world",
        after={"hello.txt": r"Hello, world!?"},
    ),
    Task(
        "create", "Write the word done to status/result.txt.", after={"status/result.txt": "done"}
    ),
    Task(
        "create",
        "Make a Python script greet.py that prints hi.",
        after={"greet.py": r".*print\(.[Hh]i.*"},
    ),
    Task(
        "edit",
        "In config.ini, change the port from 8080 to 9090.",
        CONFIG,
        after={"config.ini": r"\[server\]\nhost = localhost\nport = 9090\ndebug = false"},
    ),
    Task(
        "edit",
        "Replace Tuesday with Friday in notes.txt.",
        NOTES,
        after={"notes.txt": r"Meeting on Friday.\nThe door code is 4821.\nBring the projector."},
    ),
    Task(
        "edit",
        "Set debug to true in config.ini.",
        CONFIG,
        after={"config.ini": r"\[server\]\nhost = localhost\nport = 8080\ndebug = true"},
    ),
    Task(
        "run",
        "Run python3 calc.py and tell me what it prints.",
        {"calc.py": "print(37*41)"},
        "1517",
    ),
    Task("run", "Run `wc -l notes.txt` and report the number of lines.", NOTES, r"\b(3|three)\b"),
    Task(
        "run",
        "Execute the script check.sh. What does it say?",
        {"check.sh": "echo $((70+7))"},
        "77",
    ),
    Task("search", "Which file defines the function compute_tax?", SOURCES, r"billing\.py"),
    Task("search", "Search the project for TODO. Which file has it?", SOURCES, r"users\.py"),
    Task("search", "Find all Markdown files in this project.", SOURCES, r"guide\.md"),
    Task(
        "two steps",
        "Read notes.txt, then write the door code to code.txt.",
        NOTES,
        after={"code.txt": r"[^\n]*4821[^\n]*"},
    ),
    Task(
        "two steps",
        "Create six.py that prints 6*7, then run it and tell me the output.",
        answer="42",
        after={"six.py": r".*print.*"},
    ),
    Task(
        "two steps",
        "index.txt names another file. Read index.txt, then read that file and tell me the colour.",
        {"index.txt": "data/paint.txt\n", "data/paint.txt": "The colour is ochre.\n"},
        "ochre",
    ),
    Task("skill", "What does shipping a parcel to Norway cost?", SKILLS, "23"),
    Task("skill", "Write a greeting for our customer Maria.", SKILLS, "Ahoy"),
    Task(
        "skill",
        "Add a changelog entry that says Fixed login.",
        SKILLS,
        after={"CHANGES.txt": r".*Fixed login.*"},
    ),
    Task("mcp", "What is the weather in Lisbon?", answer="19", mcp=True),
    Task("mcp", "Look up the status of order 5512.", answer="shipped", mcp=True),
    Task("mcp", "How many units of the product bolt are in stock?", answer="340", mcp=True),
    Task("plain", "What is the capital of France?", NOTES, "Paris"),
    Task("plain", "What is 12 plus 30?", NOTES, "42"),
    Task("plain", "Explain in one sentence what a compiler does.", NOTES, "code|program"),
]

TEAM = {"team.csv": "name,role\nIngrid,designer\nTomas,tester\n"}
APP = {
    "app/settings.py": 'VERSION = "1.4.2"\nRETRIES = 3\n',
    "app/mail.py": "def send_invoice(to):\n    pass\n",
    "README.md": "# Lantern\nLantern is a tool for recieving mail.\n",
}
HOUSE = (
    skill("refunds", "Answer questions about the refund policy.", "Refunds take 45 days at most.")
    | skill("commit-message", "Write a commit message.", "Begin the message with [LNT].")
    | skill("oncall", "Say who is on call for an incident.", "This week Bartholomew is on call.")
)

TUNING += [
    Task("read", "Look at team.csv. What is Ingrid's role?", TEAM, "designer"),
    Task("read", "Which version is set in app/settings.py?", APP, r"1\.4\.2"),
    Task(
        "create", "Save the text 'buy milk' in a new file todo.md", after={"todo.md": ".*buy milk"}
    ),
    Task("create", "I need a .gitignore with the line *.log", after={".gitignore": r"\*\.log"}),
    Task(
        "edit",
        "Fix the typo in README.md: recieving should be receiving.",
        APP,
        after={"README.md": r"# Lantern\nLantern is a tool for receiving mail."},
    ),
    Task(
        "edit",
        "Update app/settings.py so that RETRIES is 5.",
        APP,
        after={"app/settings.py": r'VERSION = "1.4.2"\nRETRIES = 5'},
    ),
    Task("run", "Use the shell to run `expr 123 + 456`. What is the result?", answer="579"),
    Task("run", "What is the output of sh id.sh?", {"id.sh": "echo zebra | rev"}, "arbez"),
    Task("search", "Where is send_invoice defined?", APP, r"mail\.py"),
    Task("search", "Find the file that mentions RETRIES.", APP, r"settings\.py"),
    Task(
        "two steps",
        "Find the tester's name in team.csv and save it to tester.txt.",
        TEAM,
        after={"tester.txt": r"[^\n]*Tomas[^\n]*"},
    ),
    Task(
        "two steps",
        "Write 'one' to a.txt and 'two' to b.txt.",
        after={"a.txt": "one", "b.txt": "two"},
    ),
    Task("skill", "How long does a refund take under our policy?", HOUSE, "45"),
    Task("skill", "Write a commit message for fixing the parser.", HOUSE, r"\[LNT\]"),
    Task("mcp", "Is order 7003 on its way?", answer="shipped", mcp=True),
    Task("mcp", "Tell me the temperature in Oslo today.", answer="19", mcp=True),
    Task("plain", "Which planet is closest to the sun?", TEAM, "Mercury"),
    Task("plain", "Translate 'thank you' into Spanish.", TEAM, "gracias"),
]
