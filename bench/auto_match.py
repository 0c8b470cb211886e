"""Measures auto-match on published collections of skills.

    python bench/auto_match.py FOLDER...

Each FOLDER is a checkout of a collection. The prompts in `data/` are model-labelled: everyday
coding prompts that share a word with a skill's name, and prompts that do call for a skill.
"""

import argparse
import tempfile
from pathlib import Path

from retrieval import DATA, indexed, rows

from ferrule.search import Collection, Document, Index
from ferrule.search.matching import match
from ferrule.skillfile import read_skill

MOST_WRONG = 0.01
UNFIT = ("near_miss_prompts.txt", "near_miss_held_out.txt")


def library(index, folder):
    skills = {it.parent.name: read_skill(it) for it in sorted(folder.rglob("SKILL.md"))}
    entries = indexed(index, [Document(n, it.description, it.body) for n, it in skills.items()])
    return list(skills), Collection(index, lambda: entries)


def loaded(names, collection, prompt):
    return next((names[it.position] for it in match(collection, prompt, 3) if it.clear), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--verbose", action="store_true", help="print each mistake")
    args, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as cache:
        index = Index(Path(cache), print)
        for folder in args.folders:
            names, collection = library(index, folder)
            print(f"{folder.name}: {len(names)} skills")
            for file in UNFIT:
                prompts = (DATA / file).read_text(encoding="utf-8").splitlines()
                wrong = [(it, name) for it in prompts if (name := loaded(names, collection, it))]
                failed |= len(wrong) > MOST_WRONG * len(prompts)
                print(f"  {file}: {len(wrong)} of {len(prompts)} load a body")
                print(*(f"    {it}\n" for it in wrong if args.verbose), sep="", end="")
            cases = [it for it in rows(DATA / "collection_prompts.jsonl") if it["id"] in names]
            fitting = [(prompt, it["id"]) for it in cases for prompt in it["prompts"]]
            missed = [it for it in fitting if loaded(names, collection, it[0]) != it[1]]
            print(f"  fitting prompts: {len(fitting) - len(missed)} of {len(fitting)} load theirs")
            print(*(f"    {it}\n" for it in missed if args.verbose), sep="", end="")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
