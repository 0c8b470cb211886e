import json

from hypothesis import given
from hypothesis import strategies as st

from ferrule.mcpclient.framing import Framer

INNER = {"jsonrpc": "2.0", "id": 0, "result": {}}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(['"}\n{"', INNER]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)
MESSAGES = st.builds(lambda value: {"jsonrpc": "2.0", "id": 1, "result": {"v": value}}, VALUES)
LOG_LINE = json.dumps({"log": INNER}).encode() + b"\n"
BANNERS = [b"warming cache", b"[INFO] {ready} ", b"\xff\xfe\n", b"\xef\xbb\xbf", b'{"half": \n']
NOISE = st.sampled_from([b"", b"\n", b"\r\n", LOG_LINE, *BANNERS])
FRAMES = st.tuples(NOISE, MESSAGES | st.lists(MESSAGES, min_size=1, max_size=3), st.booleans())


@given(st.lists(FRAMES, max_size=5), st.randoms())
def test_messages_survive_any_noise_glue_and_split(frames, random):
    stream = b"".join(
        noise + json.dumps(frame, ensure_ascii=escape).encode() for noise, frame, escape in frames
    )
    noise, found = [], []
    framer = Framer(noise.append)
    while stream:
        size = random.choice([1, 2, 7, 50, 1000])
        found += framer.feed(stream[:size]) + (framer.pause() if random.random() < 0.5 else [])
        stream = stream[size:]
    found += framer.pause()
    assert found == [it for _, f, _ in frames for it in (f if isinstance(f, list) else [f])]
    assert "".join(noise).count("warming") == sum(b"warming" in frame[0] for frame in frames)


@given(st.lists(st.binary() | st.sampled_from([b'{"', b"[", b'{"a":' * 3000, b'"\\ud800'])))
def test_garbage_costs_only_its_own_line(chunks):
    framer = Framer(lambda _: None)
    for chunk in chunks:
        framer.feed(chunk)
        framer.pause()
    assert framer.feed(b"\n" + json.dumps(INNER).encode() + b"\n")[-1] == INNER


def test_text_that_cannot_be_stored_is_replaced():
    line = b'{"jsonrpc":"2.0","id":1,"result":{"t":"\\ud800 \xff \\ud83d\\ude00"}}\n'
    assert Framer(print).feed(line)[0]["result"] == {"t": "? ? 😀"}
