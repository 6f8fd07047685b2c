"""The docs' code blocks, so that tests run what readers see."""

import re

from tests.workers import ROOT


def snippets(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
