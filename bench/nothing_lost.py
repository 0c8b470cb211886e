"""The long form of the property that nothing is lost (`tests/rewind/sequences.py`).

    python bench/nothing_lost.py [--sequences 10000] [--first 0]

Every other sequence learns of changes from the kernel, as a large project does.
"""

import argparse
import asyncio
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ferrule.system.tree import folder_cache
from tests.rewind.sequences import Sequence
from tests.support.model import ScriptedModel
from tests.support.user import User


def holds(seed, templates):
    folder_cache.MOST_CHECKED = 0 if seed % 2 else 1_000
    model = ScriptedModel()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            user = User(Path(scratch).resolve(), model)
            asyncio.run(Sequence(user, seed, templates).run(steps=4, kills=0.02))
    except Exception:
        print(f"Seed {seed} failed:\n{traceback.format_exc(-1)}", flush=True)
        return False
    finally:
        model.close()
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, failed, began = parser.parse_args(), 0, time.monotonic()
    with tempfile.TemporaryDirectory() as templates:
        for done in range(1, options.sequences + 1):
            failed += not holds(options.first + done - 1, Path(templates))
            if done % 250 == 0 or done == options.sequences:
                seconds = time.monotonic() - began
                print(f"{done:,} sequences, {failed} failed, {seconds:,.0f} s", flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
