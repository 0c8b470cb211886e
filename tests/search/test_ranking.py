import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.search import Collection, Document, Index
from ferrule.search.budget import shortened, wire_size
from ferrule.search.matching import match
from tests.support.user import REPOSITORY

DOCUMENTS = [
    Document("getHTTPStatus", "Look up a response code"),
    Document("sql-migrations", "Write database migrations", "Never drop a column."),
    Document("weekly", "撰写每周工作周报"),
    Document("minutes", "会議の議事録を作成します"),
    Document("deploy", "서버를 배포합니다"),
    Document("thai", "แปลภาษาไทยเป็นอังกฤษ"),
    Document("cv", "Polish a résumé"),
    Document("modern", "Idioms of C++"),
    Document("dotnet", "Idioms of C#"),
    Document("forms", "Fill in a PDF"),
    Document("russian", "Перевод документов"),
]


def collection(documents):
    index = Index(REPOSITORY / "unused", pytest.fail)
    stamps = [b"%d" % number for number in range(len(documents))]
    return Collection(index, lambda: index.entries(stamps, documents.__getitem__, stored=False))


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("http status", "getHTTPStatus"),
        ("migrating", "sql-migrations"),
        ("columns", "sql-migrations"),
        ("帮我写周报", "weekly"),
        ("议事録をお願い", "minutes"),
        ("배포 해줘", "deploy"),
        ("ช่วยแปลภาษา", "thai"),
        ("RESUME", "cv"),
        ("c++ idioms", "modern"),
        ("idioms in C#?", "dotnet"),
        ("these PDFs", "forms"),
        ("把ＰＤＦ填好", "forms"),
        ("перевод", "russian"),
        ('"migrations* AND (NEAR name: -', "sql-migrations"),
    ],
)
def test_the_fitting_document_is_first(query, name):
    assert DOCUMENTS[collection(DOCUMENTS).search(query, 3)[0].position].name == name


def test_a_name_beats_a_description_which_beats_a_body():
    documents = [
        Document("a1", "Pets", "ferret"),
        Document("b1", "ferret"),
        Document("ferret", "Pets"),
    ]
    assert [hit.position for hit in collection(documents).search("ferret", 5)] == [2, 1, 0]


def test_stop_words_match_nothing():
    assert collection(DOCUMENTS).search("in of a the", 5) == []


def test_the_end_of_a_huge_paste_is_searched():
    query = " ".join(f"w{number}x" for number in range(50_000)) + " migration"
    assert collection(DOCUMENTS).search(query, 1)[0].position == 1


@given(st.text(st.characters()))
def test_any_text_is_a_query(text):
    assert 1 in [hit.position for hit in collection(DOCUMENTS).search(f"{text} migration", 20)]


@given(st.text(), st.integers(-5, 80))
def test_shortened_text_fits(text, size):
    short = shortened(text, size)
    assert wire_size(short) <= max(size, 0)
    assert text.startswith(short.removesuffix("…"))


@pytest.mark.parametrize("size", [3, 20])
def test_auto_match_loads_for_fitting_prompts_and_seldom_for_ordinary_ones(size):
    data = REPOSITORY / "bench/data"
    cases = list(map(json.loads, (data / "fitting_prompts.jsonl").read_text().splitlines()))[:size]
    library = collection([Document(case["id"], case["description"]) for case in cases])

    def loaded(prompt):
        return [found.position for found in match(library, prompt, 3) if found.clear]

    right = [loaded(text) == [n] for n, case in enumerate(cases) for text in case["prompts"]]
    ordinary = (data / "ordinary_prompts.txt").read_text().splitlines()
    assert sum(right) >= 0.75 * len(right)
    assert sum(bool(loaded(text)) for text in ordinary) <= 0.05 * len(ordinary)
