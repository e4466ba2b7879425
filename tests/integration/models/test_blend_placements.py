"""A saved blend, asked as a shop would ask it."""

import pytest
from outfitter import BUYABLE, SALT, START, saved_in, sessions_of, visits

from windowshop.models.data.timeline import DAY
from windowshop.models.histories import write_histories
from windowshop.models.recommenders.blend.training.learner import MIN_RANKER_EXAMPLES
from windowshop.models.settings import BlendSettings

PLACEMENTS = "next", "similar", "together", "trending"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    settings = BlendSettings(width=8, max_epochs=1, ranker_width=8, ranker_epochs=1, ranker_examples=12)
    later = [(f"c{day % 4}", day, f"tee{day % 3} jeans{day % 4}:purchase") for day in range(34, 94)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(MIN_RANKER_EXAMPLES, "next", 1)
        return saved_in(tmp_path_factory.mktemp("blend"), settings=settings, repeats=True, name="blend", later=later)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_lists_are_full_and_a_stranger_is_anonymous(model, placement):
    queries = [["tee0"], {"items": ["tee0"], "user": "nobody"}, {"user": 17850}, {"items": ["gone"], "user": "ann"}]
    answers = model.recommend_each(queries, 99, placement=placement)
    alone = model.recommend(["tee0"], 99, placement=placement)
    assert sorted(alone) == sorted({*BUYABLE} - ({"tee0"} if placement in ("similar", "together") else set()))
    assert all(found == alone and found.scores == pytest.approx(alone.scores, abs=1e-4) for found in answers[:2])
    assert all(sorted(found) == sorted(BUYABLE) for found in answers[2:])
    assert sorted(model.rerank(["sock3", "tee1", "tee0"], queries[2])[:2]) == ["tee0", "tee1"]


def test_every_answer_has_reasons(model):
    queries = [{"items": items, "user": "c1", "placement": name} for name in PLACEMENTS for items in (["tee0"], [])]
    assert all(
        all(found.reasons) and len(found.reasons) == 5 for found in model.recommend_each(queries, 5, explain=True)
    )


def test_no_event_at_or_after_a_sessions_start_changes_a_score(model):
    def scores(*later):
        write_histories(model.histories.folder, sessions_of([*visits(), *later]).timeline, SALT)
        events = [{"id": "tee0", "time": START + 30 * DAY}, {"id": "tee1", "type": "cart", "time": START + 32 * DAY}]
        answers = model.recommend_each([{"items": events, "user": user} for user in ("ann", "bob")])
        return [(list(found), found.scores) for found in answers]

    def buying(*days):
        return [(user, day, "jeans2:purchase tee0:purchase") for user in ("ann", "bob") for day in days]

    assert scores(*buying(30, 31, 40)) == scores() != scores(*buying(29))
