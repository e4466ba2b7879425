"""A model's identity changes when its results may, and only then."""

import sys

import pytest

from windowshop.models.recommenders import plugin_settings
from windowshop.models.settings import SETTINGS, BlendSettings

PLUGIN = '''"""A model of one's own."""
from windowshop.models.recommenders.base import Recommender


class Mine(Recommender):
    """The class."""

    def score(self, prefixes):
        """The method."""
        return 1, "text"  # the comment
'''


def variant(**attributes):
    return type("Variant", (BlendSettings,), attributes | {"__module__": __name__})()


def test_moving_a_built_in_model_keeps_its_identity():
    assert variant(implementation=".elsewhere:Blend").identity() == BlendSettings().identity()


def test_another_class_code_version_or_setting_is_another_identity():
    for other in variant(implementation=".blend.model:Other"), variant(code_version=99), BlendSettings(width=8):
        assert other.identity() != BlendSettings().identity()


def test_no_two_built_in_models_share_a_class_name():
    assert len({kind.code_identity()[0] for kind in SETTINGS.values()}) == len(SETTINGS)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("A model of one's own.", "Reworded.", True),
        ("The class.", "Reworded.", True),
        ('"""The method."""', "", True),
        ("the comment", "another comment", True),
        ('1, "text"', "(\n1,\n'text',\n)", True),
        ("return 1", "return 10", False),
        ('"text"', '"other text"', False),
    ],
)
def test_a_plug_ins_identity_follows_its_code_and_not_its_prose(tmp_path, monkeypatch, request, old, new, same):
    file = tmp_path / "edited_plugin.py"
    file.write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop(file.stem))
    settings = plugin_settings("edited_plugin:Mine")()
    before = settings.identity()
    assert old in PLUGIN
    file.write_text(PLUGIN.replace(old, new))
    assert (settings.identity() == before) == same
