"""MkDocs hooks that bring the README, the changelog and the examples into the site.

Links in the pages are written to work in a clone, so those that leave `docs/` are redirected.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    examples = sorted(ROOT.glob("examples/*.py"))
    pages = {
        "index.md": (ROOT / "README.md").read_text(),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text(),
        "examples.md": "# Examples\n\n"
        + "".join(f"- [{path.name}](examples/{path.name})\n" for path in examples),
    }
    pages |= {f"examples/{path.name}": path.read_text() for path in examples}
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    markdown = re.sub(r"\]\((?:docs|\.\.)/", "](", markdown)
    markdown = markdown.replace("](CHANGELOG.md", "](changelog.md")
    return markdown.replace("](examples)", "](examples.md)")
