"""A small generated table with all that real grouped tables have."""

import numpy as np


def shops(n_shops=12, rows=25, classes=0, spread=0.5, bend=2.0, seed=0):
    """The `tasks` of an upload. A shop has a region and a level, and customers visit every shop."""
    rng = np.random.default_rng(seed)
    levels, tasks = spread * np.random.default_rng(1).normal(size=n_shops), []
    for t in range(n_shops):
        price, visits, customer = (
            rng.random(rows) * 2,
            rng.integers(0, 9, rows),
            rng.integers(0, 20, rows),
        )
        y = 10 + 4 * (t % 2) + levels[t] + np.cos(customer) + 0.3 * visits
        y += bend * np.sign(price - 1) * np.sign(visits - 3.5) + 0.3 * rng.normal(size=rows)
        if classes:
            y = np.digitize(y, 13.2 + 3 * (np.arange(1, classes) - classes / 2)).astype(str)
        region = "north" if t % 2 else "south"
        X = [
            {"price": p, "visits": v, "region": region, "customer": f"c{c}"}
            for p, v, c in zip(price.tolist(), visits.tolist(), customer.tolist(), strict=True)
        ]
        tasks.append({"name": f"shop {t}", "X": X, "y": y.tolist()})
    return tasks
