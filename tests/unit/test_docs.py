"""The reference pages name all that the code offers, and every link in the docs leads somewhere."""

import re
from pathlib import Path
from typing import get_args

import click
import pytest
from pydantic import BaseModel

from windowshop.models.settings import SETTINGS
from windowshop.pipelines.cli import main
from windowshop.pipelines.config import dataset
from windowshop.storage.settings import Settings
from windowshop.storage.sources import source_kinds

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    """The page without its code blocks, whose comments would look like headings."""
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def settings_classes(annotation):
    """The pydantic classes in a type, and those that their fields hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = get_args(annotation)
    for part in inner:
        yield from settings_classes(part)


def code_words(text):
    """The words that are set as code."""
    return {word for span in re.findall(r"`([^`]+)`", text) for word in re.findall(r"[\w-]+", span)}


def option_names(command):
    options = [param for param in command.params if isinstance(param, click.Option)]
    return {name for option in options for name in (*option.opts, *option.secondary_opts)}


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_configuration_reference_has_a_row_for_every_key_and_for_no_other():
    of_dataset = [value for value in vars(dataset).values() if isinstance(value, type) and issubclass(value, Settings)]
    roots = [*of_dataset, *source_kinds().values(), *SETTINGS.values()]
    keys = {key for root in roots for kind in settings_classes(root) for key in kind.model_fields}
    shorthands = {"preset", "schedule"}  # validators expand these into other keys, so they are not fields

    first_cells = re.findall(r"^\|([^|]+)\|", prose(ROOT / "docs/configuration.md"), re.MULTILINE)
    assert code_words(" ".join(first_cells)) == keys | shorthands


def test_the_configuration_reference_names_every_source_and_model():
    page = prose(ROOT / "docs/configuration.md")
    named = code_words(page) | anchors(ROOT / "docs/configuration.md")
    assert {*source_kinds(), *SETTINGS} - named == set()


@pytest.mark.parametrize("name", main.commands)
def test_the_command_reference_names_each_option_in_its_commands_section(name):
    sections = dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", prose(ROOT / "docs/commands.md"), re.MULTILINE))
    common = option_names(main)
    assert common - code_words(sections["Common options"]) == set()
    assert option_names(main.commands[name]) - common - code_words(sections[name]) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_their_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.is_file() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", prose(ROOT / "README.md")))
    assert linked == {page.name for page in PAGES[1:]}
