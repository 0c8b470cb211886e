"""Tasks that a model wrote and labelled without seeing Ferrule's code or the tuning tasks."""

from task_cases import Task, skill

HELD_OUT = [
    Task(
        "read",
        "Which Postgres version does compose.yaml pin?",
        {
            "compose.yaml": "services:\n  cache:\n    image: redis:7.2\n"
            "  db:\n    image: postgres:14.11\n"
        },
        answer=r"(?<![\d.])14\.11\b",
    ),
    Task(
        "read",
        "have a look at logs/deploy.log and tell me which host the deploy failed on",
        {
            "logs/deploy.log": "09:14:02 INFO starting deploy to 3 hosts\n"
            "09:14:20 INFO host 1 of 3 done\n"
            "09:14:41 ERROR host osprey: no space left on device\n"
            "09:14:42 INFO rolling back\n"
        },
        answer=r"\bosprey\b",
    ),
    Task(
        "read",
        "I forget what shipping_fee in pricing.py returns for express orders. Can you check?",
        {
            "pricing.py": "def shipping_fee(express):\n    if express:\n        return 23\n"
            "    return 6\n"
        },
        answer=r"\b23\b",
    ),
    Task(
        "create",
        "We need a .dockerignore with node_modules and coverage in it, one per line.",
        {"Dockerfile": "FROM node:20\nCOPY . /app\n"},
        after={".dockerignore": r"node_modules/?\s*\ncoverage/?|coverage/?\s*\nnode_modules/?"},
    ),
    Task(
        "create",
        "Make a file config/flags.json that has a single key, dark_mode, set to true.",
        after={"config/flags.json": r'\{\s*"dark_mode"\s*:\s*true\s*\}'},
    ),
    Task(
        "create",
        "write me a shell script called disk.sh that just runs df -h. don't run it",
        after={
            "disk.sh": r"(?:(?:#[^\n]*|set -[^\n]*)?\n)*[ \t]*(?:exec )?df -h[ \t]*(?:#[^\n]*)?"
            r"(?:\s+exit(?: 0| \$\?)?)?"
        },
    ),
    Task(
        "edit",
        "Bump workers to 8 in gunicorn.conf.py",
        {"gunicorn.conf.py": 'bind = "unix:app.sock"\nworkers = 2\nthreads = 2\n'},
        after={"gunicorn.conf.py": r'bind = "unix:app\.sock"\nworkers ?= ?8\nthreads = 2'},
    ),
    Task(
        "edit",
        "We don't use six anymore, please take it out of requirements.txt.",
        {"requirements.txt": "click==8.1.7\nsix==1.16.0\nrich==13.7.1\n"},
        after={"requirements.txt": r"click==8\.1\.7\n+rich==13\.7\.1"},
    ),
    Task(
        "edit",
        "is_adult in age.py says False for someone who is exactly 18. It should be True. Fix it?",
        {"age.py": "def is_adult(age):\n    return age > 18\n"},
        after={
            "age.py": r"def is_adult\(age\):\s*(?:#[^\n]*\s*)*\n[ \t]+return \(?"
            r"(?:age ?>= ?18|age ?> ?17|18 ?<= ?age|not \(?age ?< ?18|age > 18 or age == 18)"
            r"\)?[ \t]*(?:#[^\n]*)?"
        },
    ),
    Task(
        "run",
        "Run python3 estimate.py and let me know what total it comes up with.",
        {"estimate.py": 'print("total:", sum(n * n % 17 for n in range(90)))\n'},
        answer=r"\b710\b",
    ),
    Task(
        "run",
        "what's the sha256 of release.txt? use sha256sum, the first 8 characters are enough",
        {"release.txt": "lantern 2.6.0\nchannel: stable\n"},
        answer=r"\bc70b566e",
    ),
    Task(
        "run",
        "Could you try `sh preflight.sh` for me? I need to know its exit code.",
        {"preflight.sh": 'echo "preflight failed" >&2\nexit $((391 % 59))\n'},
        answer=r"\b37\b",
    ),
    Task(
        "search",
        "Where is normalize_phone defined in this project?",
        {
            "app/signup.py": "from app.util import normalize_phone\n\n"
            'print(normalize_phone("555 0100"))\n',
            "app/util/__init__.py": "from .cleaning import *\nfrom .dates import *\n",
            "app/util/cleaning.py": 'def normalize_phone(raw):\n    return raw.replace(" ", "")\n',
            "app/util/dates.py": "def normalize_date(raw):\n    return raw[:10]\n",
        },
        answer=r"cleaning\.py|util[./]cleaning\b",
    ),
    Task(
        "search",
        "I left a FIXME somewhere in this repo and can't find it. What does it say?",
        {
            "web/cart.js": "export const cart = [];\n",
            "web/receipt.js": "// FIXME: vouchers get counted twice\nexport const lines = [];\n",
            "web/menu.js": "// Keep the items sorted.\nexport const items = [];\n",
            "README.md": "# Kiosk\n",
        },
        answer=r"vouchers?\b.{0,40}\b(?:twice|double)|double.{0,20}voucher",
    ),
    Task(
        "search",
        "list every file that still mentions LEGACY_BUCKET",
        {
            "jobs/archive.py": 'import os\n\ntarget = os.environ["LEGACY_BUCKET"]\n',
            "jobs/resize.py": 'import os\n\ntarget = os.environ["MEDIA_BUCKET"]\n',
            "ops/nightly.sh": 'echo "syncing $LEGACY_BUCKET"\n',
            "ops/weekly.sh": 'echo "rotating logs"\n',
        },
        answer=r"(?s)\A(?=.*archive\.py)(?=.*nightly\.sh)"
        r"(?:(?!.*(?:resize\.py|weekly\.sh))|(?=.*(?:\bnot?\b|n't|MEDIA_BUCKET)))",
    ),
    Task(
        "two steps",
        "Get the maintainer's email from project.toml and save just the address to CONTACT.txt.",
        {"project.toml": 'name = "tidepool"\nmaintainer = "Ines Varga <ivarga@example.org>"\n'},
        after={"CONTACT.txt": r"ivarga@example\.org"},
    ),
    Task(
        "two steps",
        "Set MONTHS to 18 in forecast.py, then run it with python3 and tell me the new result.",
        {"forecast.py": 'MONTHS = 12\nprint("users:", sum(m * m % 31 for m in range(MONTHS)))\n'},
        answer=r"\b204\b",
        after={
            "forecast.py": r"MONTHS ?= ?18\n+"
            r'print\("users:", sum\(m \* m % 31 for m in range\(MONTHS\)\)\)'
        },
    ),
    Task(
        "two steps",
        "rename setup.md to install.md and then update the link to it in README.md",
        {
            "README.md": "# Marlin\n\nSee [the guide](setup.md).\n",
            "setup.md": "Unpack the archive and run make.\n",
        },
        after={
            "setup.md": None,
            "install.md": r"Unpack the archive and run make\.",
            "README.md": r"# Marlin\n+See \[the guide\]\((?:\./)?install\.md\)\.",
        },
    ),
    Task(
        "skill",
        "I'm about to start on bug 482. What should I call the branch, going by our convention?",
        skill(
            "branch-names",
            "The team's convention for naming git branches.",
            "Name a bug branch mend/<bug number> and a feature branch grow/<ticket number>.",
        )
        | skill("sql-style", "How to format SQL queries.", "Write keywords in upper case.")
        | skill("screenshots", "How to add screenshots to the docs.", "Use PNG, 1200 px wide."),
        answer=r"\bmend/482(?![\w-])",
    ),
    Task(
        "skill",
        "Who do I page when the payments service goes down?",
        skill("code-review", "How to review a pull request.", "Ask Tobias for a second review.")
        | skill(
            "incidents",
            "What to do and whom to contact during an outage.",
            "Page Marisol for payments outages. Post an update every 30 minutes.",
        )
        | skill("translations", "How to add a translated string.", "Edit locales/en.json first."),
        answer=r"\bMarisol\b",
    ),
    Task(
        "skill",
        "Turn on maintenance mode for this project, the way we usually do it.",
        skill("dependencies", "How to add or upgrade a dependency.", "Pin exact versions.")
        | skill("log-messages", "How to word log messages.", "Use lower case and no full stop.")
        | skill(
            "maintenance-mode",
            "How to turn maintenance mode on or off.",
            "To turn it on, create the file site.hold in the project root, containing only the "
            "word paused. To turn it off, delete that file.",
        ),
        after={"site.hold": r"paused"},
    ),
    Task(
        "mcp",
        "A customer is asking what happened to order KT-5093. Can you look it up?",
        answer=r"(?s)\A(?!.*(?:\bnot|n't|\bwhether|\bif it)(?: \w+){0,2} shipped).*\bshipped\b",
        mcp=True,
    ),
    Task(
        "mcp",
        "how many desk lamps do we have left in stock?",
        answer=r"\b340\b",
        mcp=True,
    ),
    Task(
        "mcp",
        "I'm heading to the Tallinn office today. How warm is it there?",
        answer=r"(?<![\d.-])19\s*(?:°|º|deg|C\b|celsius)",
        mcp=True,
    ),
    Task(
        "plain",
        "Remind me, which HTTP status code means Too Many Requests?",
        answer=r"\b429\b",
    ),
    Task(
        "plain",
        "what does the I in ACID stand for, in databases?",
        answer=r"\bisolat(?:ion|ed)\b",
    ),
    Task(
        "plain",
        "Which exception does Python raise when you index a dict with something that isn't in it?",
        answer=r"\bKey ?Error\b",
    ),
]
