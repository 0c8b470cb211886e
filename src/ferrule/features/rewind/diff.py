"""Shows the session's own changes, without those that the user made in between or since."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, TextBlock, quick_diff
from ferrule.contracts.text import count, encodable
from ferrule.features.rewind.states import ABSENT, FOLDER, Copies, digest_of, is_same, kind_of
from ferrule.features.rewind.steps import RecordedChange

MOST_FILES = 200
_MOST_BYTES = 2 << 20


def diff_blocks(
    chains: Mapping[str, Sequence[RecordedChange]], copies: Copies, redact: Callable[[str], str]
) -> list[Block]:
    changes = [
        (encodable(name), change)
        for name, chain in chains.items()
        for change in _joined(chain)
        if change.before != change.after and {change.before, change.after} != {ABSENT, FOLDER}
    ]
    blocks = [_block(name, change, copies, redact) for name, change in changes[:MOST_FILES]]
    if len(changes) > MOST_FILES:
        blocks.append(TextBlock(f"And {count(len(changes) - MOST_FILES, 'more file')}."))
    return blocks


def _joined(chain: Sequence[RecordedChange]) -> Iterator[RecordedChange]:
    """Changes that follow on each other count as one."""
    run = chain[0]
    for change in chain[1:]:
        if is_same(run.after, change.before) or is_same(run.after, change.after):
            run = replace(run, after=change.after)
        else:
            yield run
            run = change
    yield run


def _block(
    name: str, change: RecordedChange, copies: Copies, redact: Callable[[str], str]
) -> Block:
    before, after = (_text(state, copies) for state in (change.before, change.after))
    if before is not None and after is not None:
        block = quick_diff(name, redact(before), redact(after))
        if block and block.diff:
            return block
    what = "deleted" if change.after == ABSENT else "changed" if digest_of(change.before) else "new"
    return TextBlock(f"{name}: {what}, with no text to show.")


def _text(state: str, copies: Copies) -> str | None:
    if kind_of(state) == "uncopied":
        return None
    content = copies.read(digest_of(state)) if digest_of(state) else b""
    if content is None or len(content) > _MOST_BYTES or b"\0" in content:
        return None
    return content.decode(errors="replace")
