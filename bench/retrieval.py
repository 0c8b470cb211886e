"""Scores search and auto-match through Ferrule's own index.

    python bench/retrieval.py FOLDER

FOLDER holds `skillsbench/`, `livemcpbench/` and `toole/`, each with `catalog.jsonl.gz` and
`queries.jsonl.gz`. docs/search.md names their sources. The prompts in `data/` are model-labelled.
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from ferrule.contracts.tools import Tool
from ferrule.features.toolsearch.finder import ToolFinder
from ferrule.search import Collection, Document, Index
from ferrule.search.matching import match

DATA = Path(__file__).with_name("data")
BASELINES = {"skillsbench": (66, 82), "livemcpbench": (34, 64), "toole": (42, 64)}
"""hit@1 and hit@5 of FTS5 BM25 with stemming, a stop list and weighted fields."""
TARGETS = {"skillsbench": 86, "livemcpbench": 72, "toole": 80}
"""hit@5 with meaning."""
SIZES = (3, 20, 200, 2_000, 10_000)


def rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def as_skill(row):
    return Document(row["name"], row["description"], row.get("body", ""))


def as_tool(row):
    """Named as an MCP tool is, with its server in front."""
    server = row.get("server", "")
    label = f"mcp:{server}:{row['name']}" if server else row["name"]
    schema = row.get("input_schema") or {}
    return Tool(row["id"], row["description"] or "", schema, None, label=label, group=server)


def indexed(index, documents):
    stamps = [f"{number} {hash(document)}".encode() for number, document in enumerate(documents)]
    return index.entries(stamps, documents.__getitem__)


def searcher(index, catalog):
    """A function from a query to the first five ids."""
    if "body" not in catalog[0]:
        finder = ToolFinder(index, map(as_tool, catalog))
        return lambda query: [tool.name for tool in finder.search(query, 5)]
    collection = Collection(index, lambda: indexed(index, [as_skill(row) for row in catalog]))
    if index.meaning.is_installed:
        list(index.meaning.update(collection.entries))
    return lambda query: [catalog[hit.position]["id"] for hit in collection.search(query, 5)]


def with_meaning(cache):
    """Another index, in a cache of its own that has the model."""
    env = os.environ | {"XDG_CACHE_HOME": cache}
    subprocess.run([sys.executable, "-m", "ferrule", "--bare", "index"], env=env, check=True)
    return Index(Path(cache, "ferrule"), print)


def hit_rates(index, folder):
    search = searcher(index, rows(folder / "catalog.jsonl.gz"))
    results = [(search(q["query"]), set(q["relevant"])) for q in rows(folder / "queries.jsonl.gz")]
    return [percent(bool(right & set(found[:k])) for found, right in results) for k in (1, 5)]


def padded(skills, size):
    """Real skills, and past their number, crosses of two real ones."""
    pick = random.Random(0).choice
    skills = list(skills)
    real = tuple(skills)
    while len(skills) < size:
        one, other = pick(real), pick(real)
        first, second = one.description.split(), other.description.split()
        name = f"{one.name.partition('-')[0]}-{other.name.rpartition('-')[2]}"
        description = " ".join(first[: len(first) // 2] + second[len(second) // 2 :])
        skills.append(Document(name, description, one.body[:700] + other.body[700:]))
    return skills


def libraries(index, wanted, others, size):
    """Libraries of one size that hold the wanted entries between them, and where those start."""
    step = min(size, len(wanted))
    for start in range(0, len(wanted), step):
        own = wanted[start : start + step]
        entries = own + others[: size - len(own)]
        yield start, len(own), Collection(index, lambda entries=entries: entries)


def auto_match(index, folder):
    catalog = rows(folder / "catalog.jsonl.gz")
    random.Random(0).shuffle(catalog)
    public = indexed(index, padded(map(as_skill, catalog), max(SIZES)))
    cases = rows(DATA / "fitting_prompts.jsonl")
    wanted = indexed(index, [Document(case["id"], case["description"]) for case in cases])
    tasks = rows(folder / "queries.jsonl.gz")
    by_id = {row["id"]: entry for row, entry in zip(catalog, public, strict=False)}
    for size in SIZES:
        short, unfit, long = [], [], []
        for start, number, library in libraries(index, wanted, public, size):
            unfit += [outcome(library, prompt, ()) for prompt in ordinary()]
            for position, case in enumerate(cases[start : start + number]):
                short += [outcome(library, prompt, {position}) for prompt in case["prompts"]]
        for task in tasks:
            own = [by_id[name] for name in task["relevant"]][:size]
            entries = (own + [entry for entry in public[:size] if entry not in own])[:size]
            library = Collection(index, lambda entries=entries: entries)
            long.append(outcome(library, task["query"], range(len(own))))
        yield size, short, long, unfit


def tools_added(index, folder):
    """How often a right tool is added unasked, and how often an ordinary prompt adds any."""
    finder = ToolFinder(index, map(as_tool, rows(folder / "catalog.jsonl.gz")))
    right = (
        any(tool.name in task["relevant"] for tool in finder.clear_matches(task["query"], 3))
        for task in rows(folder / "queries.jsonl.gz")
    )
    return percent(right), percent(bool(finder.clear_matches(text, 3)) for text in ordinary())


def ordinary():
    return (DATA / "ordinary_prompts.txt").read_text(encoding="utf-8").splitlines()


def outcome(library, prompt, right):
    """Whether the right body is loaded, another one is, and the right skill is at least named."""
    found = match(library, prompt, 3)
    loaded = bool(found) and found[0].clear
    fits = [each.position in right for each in found]
    return loaded and fits[0], loaded and not fits[0], any(fits)


def percent(outcomes):
    outcomes = list(outcomes)
    return 100 * sum(outcomes) / len(outcomes)


def shares(outcomes):
    return " / ".join(f"{percent(column):3.0f}" for column in zip(*outcomes, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    failed = False
    with tempfile.TemporaryDirectory() as cache:
        index = Index(Path(cache), print)
        fused = with_meaning(f"{cache}/fused")
        print("set            hit@1, hit@5: with meaning   words alone   BM25")
        for name, baseline in BASELINES.items():
            both, words = (hit_rates(it, folder / name) for it in (fused, index))
            failed |= words[1] <= baseline[1] or both[1] < TARGETS[name]
            rates = "   ".join(f"{first:5.1f} {five:5.1f}" for first, five in (both, words))
            print(f"{name:28} {rates}   {baseline}")
        print(
            "\nAuto-match, in %: right body loaded / another loaded / right skill loaded or named"
        )
        print("skills   short prompts     long tasks        ordinary prompts that load a body")
        for size, short, long, unfit in auto_match(index, folder / "skillsbench"):
            false = percent(wrong for _, wrong, _ in unfit)
            failed |= false > 5
            print(f"{size:6,}   {shares(short)}   {shares(long)}   {false:.1f}")
        print("\nTools added unasked, in %: a right one for a task / any for an ordinary prompt")
        for name in ("livemcpbench", "toole"):
            right, needless = tools_added(index, folder / name)
            loaded = "{:.0f} / {:.0f}".format(*tools_added(fused, folder / name))
            print(f"{name:13} {right:.0f} / {needless:.0f}, and with the model loaded {loaded}")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
