"""Tuning tasks in looser words. A model wrote and labelled them."""

from task_cases import Task, skill

CASUAL = [
    Task(
        "read",
        "Which Postgres version does compose.yaml use?",
        {
            "compose.yaml": "services:\n  cache:\n    image: redis:7.2\n"
            "  db:\n    image: postgres:14.11\n"
        },
        answer=r"(?<![\d.])14\.11\b",
    ),
    Task(
        "read",
        "who's on call on Thursday? it's in docs/rota.md",
        {
            "docs/rota.md": "# On call\n\n- Monday: Priya\n- Tuesday: Mateo\n- Wednesday: Ingrid\n"
            "- Thursday: Kwame\n- Friday: Noor\n"
        },
        answer=r"\bKwame\b",
    ),
    Task(
        "read",
        "Have a look at wallet.py and tell me what exception withdraw raises if the balance is "
        "too low.",
        {
            "wallet.py": "from errors import BadAmount, OverdraftRefused\n\n\n"
            "def withdraw(balance, amount):\n"
            "    if amount <= 0:\n        raise BadAmount(amount)\n"
            "    if amount > balance:\n        raise OverdraftRefused(amount)\n"
            "    return balance - amount\n"
        },
        answer=r"\bOverdraftRefused\b",
    ),
    Task(
        "create",
        "I need a .dockerignore with two entries, node_modules and coverage.",
        {"Dockerfile": 'FROM node:20\nCOPY . .\nCMD ["node", "index.js"]\n'},
        after={
            ".dockerignore": r"(?=(.*\n)?(\*\*/|/)?node_modules/?\s*(\n|$))"
            r"(?=(.*\n)?(\*\*/|/)?coverage/?\s*(\n|$))"
            r"(\s*(#[^\n]*|(\*\*/|/)?(node_modules|coverage)/?) *(\n|$))+"
        },
    ),
    Task(
        "create",
        'Make a JSON file at locales/fr.json that maps "cancel" to "Annuler". Just that one key.',
        after={"locales/fr.json": r'\{\s*"cancel"\s*:\s*"Annuler"\s*\}'},
    ),
    Task(
        "create",
        "write limits.py with a constant MAX_UPLOAD_MB set to 25",
        after={
            "limits.py": r"(.*\n)?MAX_UPLOAD_MB *(: *[\w.\[\]]+ *)?= *25 *(#[^\n]*)?(\n.*)?",
        },
    ),
    Task(
        "edit",
        "Turn off autosave in editor.toml, please.",
        {"editor.toml": 'theme = "dusk"\nautosave = true\nspellcheck = true\n'},
        after={"editor.toml": r'theme = "dusk"\nautosave *= *false *(#[^\n]*)?\nspellcheck = true'},
    ),
    Task(
        "edit",
        "We don't use gulp any more. Take it out of tools.txt.",
        {"tools.txt": "eslint\ngulp\nprettier\nvite\n"},
        after={"tools.txt": r"eslint\n+prettier\nvite"},
    ),
    Task(
        "edit",
        "to_seconds in clock.js multiplies by 100, should be 60. can you fix it?",
        {
            "clock.js": "function to_seconds(minutes) {\n  return minutes * 100;\n}\n\n"
            "function to_percent(ratio) {\n  return ratio * 100;\n}\n"
        },
        after={
            "clock.js": r"function to_seconds\(minutes\) \{\s*"
            r"return (minutes *\* *60|60 *\* *minutes);? *(//[^\n]*)?\s*\}\s*"
            r"function to_percent\(ratio\) \{\s*return ratio \* 100;\s*\}"
        },
    ),
    Task(
        "run",
        "What build number do I get from `sh build_number.sh`?",
        {"build_number.sh": 'base=173\necho "build $((base * 47 + 6))"\n'},
        answer=r"\b8,?137\b",
    ),
    Task(
        "run",
        "Run sha256sum on payload.txt and give me the hash.",
        {"payload.txt": "seven quiet lanterns\n"},
        answer=r"\b42a6a3a9c87bab8326a0968fe0bb3c9aac478283a12e8c0b4e5ba0fc23563534\b",
    ),
    Task(
        "run",
        "python3 preflight.py keeps failing for me. Try it and tell me which code it prints.",
        {
            "preflight.py": "import sys\n\ncode = sum(b'disk quota') * 3\n"
            "print(f'preflight failed with code E{code}')\nsys.exit(1)\n"
        },
        answer=r"(?<!\d)3039\b",
    ),
    Task(
        "search",
        "Where in this repo is the RateLimiter class defined?",
        {
            "app/gateway.py": "from app.net import RateLimiter\n\nlimiter = RateLimiter()\n",
            "app/net/__init__.py": "from .valve import *\n",
            "app/net/valve.py": "class RateLimiter:\n    per_minute = 90\n",
            "app/net/limits.py": "MAX_BODY = 4096\n",
        },
        answer=r"\bvalve\.py\b|\bnet[./]valve\b",
    ),
    Task(
        "search",
        "Something in the project still points at old-cdn.example.com. Find out which file.",
        {
            "site/index.html": '<script src="https://cdn.example.com/app.js"></script>\n',
            "site/css/base.css": "body { margin: 0; }\n",
            "site/css/banner.css": ".top { background: url(//old-cdn.example.com/sky.png); }\n",
            "site/js/menu.js": 'const assets = "https://cdn.example.com";\n',
        },
        answer=r"\bbanner\.css\b",
    ),
    Task(
        "search",
        "what's SESSION_TTL set to? I can't remember which file it's in",
        {
            "server/login.go": "package server\n\nvar expiry = SESSION_TTL\n",
            "server/tuning.go": "package server\n\nconst CACHE_TTL = 120\n"
            "const SESSION_TTL = 2750\n",
            "README.md": "# Portal\n\nA small login service.\n",
        },
        answer=r"\b2,?750\b",
    ),
    Task(
        "two steps",
        "Get the codename from release.yml and save it, on its own, in a new file codename.txt.",
        {"release.yml": "channel: beta\ncodename: marmalade\nsigned: true\n"},
        after={"codename.txt": r"marmalade"},
    ),
    Task(
        "two steps",
        "Change seats to 14 in quote.sh, then run it with sh and tell me the new total.",
        {"quote.sh": 'seats=9\nprice=137\necho "total: $((seats * price + 55))"\n'},
        answer=r"\b1,?973\b",
        after={
            "quote.sh": r"""seats=(14|"14"|'14')\nprice=137\n"""
            r'echo "total: \$\(\(seats \* price \+ 55\)\)"'
        },
    ),
    Task(
        "two steps",
        "current.txt has the path of the active profile. Open that profile and tell me its region.",
        {
            "current.txt": "profiles/heron.ini\n",
            "profiles/finch.ini": "[cloud]\nregion = us-west-2\n",
            "profiles/heron.ini": "[cloud]\nregion = ap-south-1\n",
            "profiles/wren.ini": "[cloud]\nregion = eu-north-1\n",
        },
        answer=r"\bap-south-1\b",
    ),
    Task(
        "skill",
        "What should I call my git branch for ticket 482?",
        {
            **skill(
                "branch-names",
                "How to name git branches in this project.",
                "Name a branch `work/tk-<ticket number>`, with nothing after the number.",
            ),
            **skill("image-assets", "How to add images to the site.", "Use WebP, under 200 kB."),
            **skill("sql-style", "Style rules for SQL queries.", "Write keywords in upper case."),
        },
        answer=r"\bwork/tk-482(?![\w-])",
    ),
    Task(
        "skill",
        "Add a feature flag called quick_export to flags.txt, the way we normally do it.",
        {
            "flags.txt": "# Feature flags\n",
            **skill("api-errors", "The format of API error responses.", "Always set `reason`."),
            **skill(
                "feature-flags",
                "Use when adding a feature flag.",
                "Add one line at the end of flags.txt: `<name>: dormant`. Keep the other lines.",
            ),
            **skill("translations", "Use when translating UI text.", "Never translate brands."),
        },
        after={"flags.txt": r"# Feature flags\n+quick_export: *dormant"},
    ),
    Task(
        "skill",
        "How many days do we keep database backups for?",
        {
            **skill("code-review", "How we review pull requests.", "Reply within 2 days."),
            **skill("log-files", "How application logs are rotated.", "Logs stay for 10 days."),
            **skill(
                "backups",
                "Our schedule and retention rules for database backups.",
                "Backups run every night and are deleted after 53 days.",
            ),
        },
        answer=r"\b(53|fifty[- ]three)\b",
    ),
    Task(
        "mcp",
        "How warm is it in Porto today?",
        answer=r"\b19(?!\d)|\bnineteen\b",
        mcp=True,
    ),
    Task(
        "mcp",
        "A customer is asking what happened to order B-7731. Can you check?",
        answer=r"\A(?![\s\S]*(\bnot|n['’]t|\bwhether|\bif) (it |was |has |yet |been )*shipped)"
        r"[\s\S]*\bshipped\b",
        mcp=True,
    ),
    Task(
        "mcp",
        "how many desk lamps have we got left in stock",
        answer=r"\b340\b",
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
        answer=r"\bisolat(ion|ed)\b",
    ),
    Task(
        "plain",
        "Which keyword turns a Python function into a generator?",
        answer=r"\byield\b",
    ),
]
