"""Migrations leave alone what a plug-in stored. test_releases.py opens real models of earlier releases."""

from windowshop.models.migrations import migrate_description, migrate_weights
from windowshop.models.recommenders.blend import model as blend
from windowshop.models.recommenders.neural import NeuralRecommender

WEIGHTS = {"network.turn.weight": 1, "network.taste.u.weight": 2, "encoder.network.turn.weight": 3, "usual_new": 4}


def test_a_plug_in_keeps_its_keys_whatever_it_calls_itself_and_its_attributes():
    for name in "Mine", "Blend", "Mmsbr":
        plugin = type(name, (NeuralRecommender,), {"__module__": "my_model"})
        assert migrate_weights(WEIGHTS, 1, plugin) == WEIGHTS


def test_a_subclass_of_blend_keeps_the_keys_that_it_added():
    class Mine(blend.Blend):
        pass

    own = {"turn": 1, "encoder.mine": 2, "usual_new_share": 3}
    assert migrate_weights(own | {"usual_new": 4}, 1, Mine) == own | {"trained_cold_count": 4}


def test_a_plug_in_keeps_a_setting_of_its_own_called_reuse_steps():
    description = {"windowshop_format": 1, "class": "my_model:Mine", "settings": {"reuse_steps": 3}}
    assert migrate_description(description) == description | {"windowshop_format": 2}
