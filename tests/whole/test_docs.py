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


def test_every_link_leads_to_a_file_and_every_page_is_in_the_readme():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in PAGES if f"{page.name})" not in readme] == ["README.md"]
