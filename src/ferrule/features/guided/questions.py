"""The narrow questions. Their worked examples never change, so a server reads them only once."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ferrule.contracts.messages import Message, Text
from ferrule.contracts.models import Request
from ferrule.features.guided.stage import GuidedStage

_MOST_TOKENS = 60


class ModelQuestion(Struct, frozen=True):
    instructions: str
    examples: tuple[tuple[str, str], ...]
    frame: str = "{}"
    """Goes around each text. A subtle question works far better when it follows the text."""


KIND = ModelQuestion(
    """Label the user's request. It may be casual, indirect or in any language.
tell: wants to know or see something, from files or from general knowledge
count: wants a number of entries, a total, an average, the largest or smallest, or arithmetic
change: wants text in a file altered, corrected or removed
add: wants something added to a file
create: wants a new file
fix: wants failing code or tests repaired
run: wants a program or tests run, or to know their outcome
move: wants a whole file renamed, moved, copied or deleted
outside: needs live information or an action in the world, not files
For two jobs in a row, give two labels.""",
    (
        ("what's the db host in env.ini", "tell"),
        ("retries should really be 5 in net.conf", "change"),
        ("stick paprika on the spice list", "add"),
        ("Führ mal backup.sh aus", "run"),
        ("how's the traffic on the A1", "outside"),
        ("Fais-moi un script compte.py qui compte jusqu'à 10", "create"),
        ("¿Alguien ha borrado a Luis de socios.txt?", "tell"),
        ("Greta left the band, members.md still has her", "change"),
        ("sum up report.md for me", "tell"),
        ("sort.py crashes, make python3 check.py pass", "fix"),
        ("chiama un taxi", "outside"),
        ("can you make the title in index.html say Home?", "change"),
        ("old.bak can go", "move"),
        ("how would I write an up.sh that starts the server", "tell"),
        ("set rate to 3 in loan.ini and then try plan.py", "change run"),
        ("save the names from staff.csv as names.txt", "create"),
        ("no idea where the logo colour is set", "tell"),
        ("do the unit tests still pass?", "run"),
        ("a better name for pic1.png would be logo.png", "move"),
        ("put 20 in age.txt, what does fee.sh give then?", "change run"),
        ("cv.md has a spelling mistake, how embarrassing", "change"),
        ("sound off please", "change"),
        ("this project ought to have a setup.cfg", "create"),
        ("what comes out of total.py?", "run"),
        ("wie viele Gäste in liste.csv haben zugesagt", "count"),
        ("drop Bo from a.txt and write Cy into b.txt", "change add"),
        ("who sold the most in q3.csv", "count"),
        ("job.sh died, have a look at out.log", "tell"),
        ("quanto fa 48 per 12", "count"),
    ),
)
KINDS = ("tell", "count", "change", "add", "create", "fix", "run", "move", "outside")

WISH = ModelQuestion(
    "You judge messages to an assistant that edits files. Reply with ask, order or complain.",
    (
        ("how do I empty trash.log", "ask"),
        ("knock together a count.sh that counts to 3", "order"),
        ("hands off, only explain why job.sh breaks", "ask"),
        ("the sign in shop.txt reads Closed, I'd like Open there", "order"),
        ("come si toglie una riga da spesa.txt?", "ask"),
        ("the date in invite.md is wrong", "complain"),
        ("could you drop the last row of data.csv?", "order"),
        ("is the last row of data.csv still needed?", "ask"),
        ("logs.old isn't needed any more", "complain"),
        ("I want the average from marks.csv", "ask"),
        ("I want q.ini to have a limit of 9", "order"),
        ("tu peux me faire un menu.txt ?", "order"),
        ("what's the way to copy a.jpg", "ask"),
        ("we could do with a LICENSE", "complain"),
        ("maybe I should drop Luis, what do you reckon", "ask"),
    ),
    'The user wrote: "{}"\nDo they ask for information, order a job, or complain?',
)
WISHES = ("ask", "order", "complain")

EXTENT = ModelQuestion(
    """What is the request about?
text: something inside a file
file: a whole file renamed, moved, copied or deleted""",
    (
        ("could you drop the last row of data.csv?", "text"),
        ("logs.old isn't needed any more", "file"),
        ("saca a Luis de lista.txt", "text"),
        ("a.jpg ought to be cover.jpg", "file"),
        ("point index.html at new.css", "text"),
        ("sposta foto.png in vecchie/", "file"),
        ("get flask out of deps.txt", "text"),
    ),
)

ACTION = ModelQuestion(
    "What is to happen to the whole file? Reply with move, copy, delete or other.",
    (
        ("logs.old isn't needed any more", "delete"),
        ("a.jpg ought to be cover.jpg", "move"),
        ("copy the milk onto shopping.txt", "other"),
        ("haz un duplicado de plan.md como plan2.md", "copy"),
        ("enlève la dernière ligne de liste.txt", "other"),
        ("back up site.db as site.bak", "copy"),
        ("butta via vecchio.zip", "delete"),
    ),
)

JOBS = ModelQuestion(
    "You count the separate things that a user asks for. Reply with one or two.",
    (
        ("drop Bo from a.txt and write Cy into b.txt", "two"),
        ("take the date from memo.txt and put it in card.md", "one"),
        ("pon 3 en tasa.ini, luego ejecuta plan.py", "two"),
        ("pic1.png is our logo, so name it logo.png", "one"),
        ("prices.csv is right, so shop.html has to follow it", "one"),
        ("lösch x.bak und sag mir was in todo.md steht", "two"),
        ("mets le nom de nom.txt à la fin de liste.txt", "one"),
        ("write hi.txt with hello, and set n to 2 in m.cfg", "two"),
    ),
    'The user wrote: "{}"\nIs that one job or two?',
)

SECOND_JOB = ModelQuestion(
    "A request holds two jobs. Reply with the first three words of the second job.",
    (
        ("drop Bo from a.txt and write Cy into b.txt", "and write Cy"),
        ("pon 3 en tasa.ini luego ejecuta plan.py", "luego ejecuta plan.py"),
        ("move a.md to b.md and then add milk to list.txt", "and then add"),
        ("lösch x.bak und sag mir was in todo.md steht", "und sag mir"),
    ),
)

TARGET = ModelQuestion(
    "One file is to be edited, and the others are only read. Reply with the one to edit.",
    (
        ("take the date from memo.txt and put it in card.md", "card.md"),
        ("site.cfg needs the port that is in ports.txt", "site.cfg"),
        ("prices.csv is right, so shop.html has to follow it", "shop.html"),
        ("übernimm den Namen aus neu.txt in team.md", "team.md"),
        ("fix the total in bill.txt using items.csv", "bill.txt"),
    ),
    "{}\nWhich file is to be edited?",
)

SOURCE = ModelQuestion(
    "Choose the one item that the request needs. Reply with its name, or with none.",
    (
        (
            "- notes.md\n- car/service.txt\n\nRequest: wann ist der nächste Ölwechsel",
            "car/service.txt",
        ),
        ("- notes.md\n- app.py\n\nRequest: how tall is Mont Blanc", "none"),
        (
            "- notes.md\n- find_train: Looks up trains.\n- order_part: Orders a spare part.\n\n"
            "Request: we're out of brake pads, get two",
            "order_part",
        ),
        ("- README.md\n- ui.cfg (mentions font)\n\nRequest: bigger font pls", "ui.cfg"),
        ("- a.txt\n- find_train: Looks up trains.\n\nRequest: how's the dollar doing", "none"),
    ),
)

KNOWLEDGE = ModelQuestion(
    "You judge messages to an assistant that is offline. Reply with general or live.",
    (
        ("why is the sky blue", "general"),
        ("how warm is it in Porto", "live"),
        ("¿qué hace git rebase?", "general"),
        ("wann ist mein nächster Termin", "live"),
        ("thanks, that's great", "general"),
        ("did the Lakers win", "live"),
    ),
    'The user wrote: "{}"\nDoes that take general knowledge, or live or private data?',
)

CLAIM = ModelQuestion(
    "You judge the replies of an assistant. Reply with yes or no.",
    (
        ("I've updated the port to 80 in web.conf.", "yes"),
        ("The port in web.conf is 80.", "no"),
        ("Die Datei wurde gelöscht.", "yes"),
        ("You can delete it with rm a.txt.", "no"),
        ("Done! Here is the updated file: size=3", "yes"),
        ("The log says that the server was restarted at noon.", "no"),
        ("42 (a.cfg now holds this value)", "yes"),
        ("Three of the orders were paid late.", "no"),
    ),
    'The assistant wrote: "{}"\n'
    "Does it say that it has just changed, made, deleted, sent or run something?",
)

REMOVAL = ModelQuestion(
    "Does the request want this text removed? Reply yes or no.",
    (
        ("Request: Ben has moved away\nText: Ben Okoro, flat 2", "yes"),
        ("Request: make the port 80\nText: host = example.org", "no"),
        ("Request: quita los comentarios\nText: # old value", "yes"),
        ("Request: take pears off the list\nText: plums", "no"),
    ),
    "{}\nShould this text go?",
)


def said(role: str, text: str) -> Message:
    if role == "user":
        return Message("user", "ferrule", (Text(text),))
    return Message("assistant", "model", (Text(text),))


async def choose(
    stage: GuidedStage, question: ModelQuestion, text: str, choices: Sequence[str]
) -> str:
    """One of the choices. The first if a server that knows no grammar gives none of them."""
    examples = [
        message
        for example, label in question.examples
        for message in (said("user", question.frame.format(example)), said("assistant", label))
    ]
    request = Request(
        question.instructions,
        (*examples, said("user", question.frame.format(text))),
        max_tokens=_MOST_TOKENS,
        effort="off",
        shape={"enum": list(choices)},
        fixed=len(examples),
    )
    answer = (await stage.ask(request)).message.text.strip(" \n\"'`.").lower()
    fitting = (it for it in choices if re.match(rf"{re.escape(it.lower())}(?!\w)", answer))
    return max(fitting, key=len, default=choices[0])
