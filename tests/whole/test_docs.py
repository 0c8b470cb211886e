"""The manual matches the product."""

import re
import subprocess
import sys

from tests.support.user import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def test_the_reference_has_not_drifted():
    fresh = subprocess.check_output(
        [sys.executable, REPOSITORY / "scripts/reference.py"], text=True
    )
    stored = (REPOSITORY / "docs/reference.md").read_text()
    assert stored == fresh, "run: python scripts/reference.py > docs/reference.md"


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text().lower())
    return [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


def test_every_link_leads_somewhere_and_every_page_is_in_the_readme():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name} links to {file}#{anchor}")
    assert not broken, "\n".join(broken)
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in PAGES if f"{page.name})" not in readme] == ["README.md"]
