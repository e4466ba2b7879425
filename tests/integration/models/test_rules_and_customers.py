"""What a run saves with a model beside its weights."""

import json

from shop import configure, make_shop, run, windowshop

from windowshop.models import load
from windowshop.models.histories import HISTORIES, forget


def test_rules_change_without_training_and_customers_stay_known(tmp_path):
    project = make_shop(tmp_path, models=["sknn"], timezone="Europe/Berlin", rules={"pins": [{"id": "023"}]})
    run(project)
    first = load(project / "store/models/shop")
    bought = {line.split(",")[1] for line in (project / "events.csv").read_text().splitlines() if line[:3] == "u7,"}
    assert first.recommend([], 1) == ["023"] and {*first.recommend([], 4, user="u7")[1:]} == bought
    assert first.dialect.timezone == "Europe/Berlin" and forget(first.histories.folder, "u8")

    rules = {"blocks": [{"categories": ["boot", "scarf", "kettle", "hat"]}]}
    configure(project, models=["sknn"], timezone="Europe/Berlin", rules=rules)
    summary = run(project)
    second = load(project / "store/models/shop")
    assert (summary["computed"]["models"], summary["held"]) == (0, [])
    assert "The `rules` name categories that no product has (1): 'hat'." in summary["notes"]
    assert "Its rules have changed." in json.dumps(json.loads(windowshop(project, "status", "--json").stdout))
    assert len(second.recommend([], 99)) == 6 and {*second.recommend([], 3, user="u7")} == bought
    assert (second.histories.folder / HISTORIES).samefile(first.histories.folder / HISTORIES)

    configure(project, models=["sknn"], timezone="Europe/Berlin", rules=rules, seed=1)
    assert run(project)["version"] != summary["version"]
    gate = json.loads((project / "store/models/shop/current.json").read_text())["history"][-1]["comparisons"][0]
    assert gate["ours"] == gate["theirs"] > 0.5
