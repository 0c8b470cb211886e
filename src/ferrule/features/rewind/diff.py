"""Shows the session's own changes, without those that the user made in between or since."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, TextBlock, quick_diff
from ferrule.contracts.text import count, encodable
from ferrule.features.rewind import git_state
from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.states import (
    ABSENT,
    MOVED_HERE,
    digest_of,
    is_folder,
    is_same,
    is_uncopied,
)
from ferrule.features.rewind.steps import Chains, RecordedChange

MOST_FILES = 200
_MOST_BYTES = 2 << 20


def diff_blocks(
    chains: Chains, copies: Copies, redact: Callable[[str], str], is_closed: Callable[[str], bool]
) -> list[Block]:
    """A file that `is_closed` is only named, since what is shown goes into the journal."""
    changes, repositories = [], dict[str, list[str]]()
    holders = {name.rpartition("/")[0] for name in chains}
    for name, chain in chains.items():
        for change in (it for it in _joined(chain) if it.before != it.after):
            if place := git_state.place_of(name):
                repositories.setdefault(place[0], []).append(name)
            elif name not in holders or digest_of(change.before) or digest_of(change.after):
                changes.append((name, change))
    blocks = [
        _block(encodable(name), change, None if is_closed(name) else copies, redact)
        for name, change in changes[:MOST_FILES]
    ]
    if len(changes) > MOST_FILES:
        blocks.append(TextBlock(f"And {count(len(changes) - MOST_FILES, 'more file')}."))
    for folder, names in repositories.items():
        blocks.append(TextBlock(encodable(f"{git_state.in_words(folder, names)}: changed.")))
    return blocks


def _joined(chain: Sequence[RecordedChange]) -> Iterator[RecordedChange]:
    """Changes that follow on each other count as one."""
    run = chain[0]
    for change in chain[1:]:
        follows = is_same(run.after, change.before) or is_same(run.after, change.after)
        if follows and run.doubt == change.doubt:
            run = replace(run, after=change.after)
        else:
            yield run
            run = change
    yield run


def _block(
    name: str, change: RecordedChange, copies: Copies | None, redact: Callable[[str], str]
) -> Block:
    is_new = change.before in (ABSENT, MOVED_HERE)
    what = "deleted" if change.after == ABSENT else "new" if is_new else "changed"
    if change.doubt:
        return TextBlock(f"{name}: {what}, but perhaps not by this session: {change.doubt}.")
    if is_folder(change.before or change.after):
        return TextBlock(f"{name}/: {what}.")
    if copies is None:
        return TextBlock(f"{name}: {what}. It is secret or denied, so its text is not shown.")
    before, after = (_text(state, copies) for state in (change.before, change.after))
    if before is not None and after is not None:
        block = quick_diff(name, redact(before), redact(after))
        if block and block.diff:
            return block
    return TextBlock(f"{name}: {what}, with no text to show.")


def _text(state: str, copies: Copies) -> str | None:
    if is_uncopied(state):
        return None
    content = copies.read(digest_of(state), _MOST_BYTES) if digest_of(state) else b""
    return None if content is None or b"\0" in content else content.decode(errors="replace")
