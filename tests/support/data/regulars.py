"""The shop of shop.py with customers who come back, and a log that tells views from purchases."""

import numpy as np
from shop import IDS, configure, make_shop, write_csv

CUSTOMERS = 40


def make_regulars(project, **keys):
    make_shop(project)
    write_csv(project / "events.csv", [["customer_id", "sku", "timestamp", "action"]])
    add_visits(project, 3, 400)
    configure_regulars(project, **keys)
    return project


def configure_regulars(project, **keys):
    configure(project, **{"events": {"type": "action"}, "models": ["sknn"]} | keys)


def add_visits(project, month, count):
    """Each visit looks at two products of one shelf. Most go on to buy the second, and the customer's favourite."""
    random, rows = np.random.default_rng(month), []
    for visit in range(count):
        number = int(random.integers(CUSTOMERS))
        customer = f"c{number}" if visit % 5 else f"new{month}-{visit}"
        first, second = random.choice(IDS[visit % 3 * 6 :][:6], 2, replace=False)
        events = [(first, "view"), (second, "view")]
        if visit % 4:
            events += [(second, "purchase"), (IDS[18 + number % 5], "purchase")]
        hour = f"2024-{month:02}-{visit // 20 + 1:02} {visit % 20:02}"
        rows += [[customer, item, f"{hour}:0{step}:00", action] for step, (item, action) in enumerate(events)]
    write_csv(project / "events.csv", rows, "a")
