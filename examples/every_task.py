"""Load each task of a release, take a batch, and score the floors: `python every_task.py RELEASE`."""

import sys

from edbench_datasets import dataloader, evaluate, load_dataset
from edbench_datasets.locate import open_release
from edbench_datasets.scoring.floors import floor_predictions

release = open_release(sys.argv[1])
for config in release.tasks:
    ds = load_dataset(sys.argv[1], config)
    batch = next(iter(dataloader(ds["train"], batch_size=4, shuffle=True)))
    print(f"{config}: {ds.num_rows}, a batch of points {list(batch.points.shape)}")
    for name, predictions in floor_predictions(release, release.view(config)).items():
        report = evaluate(ds["test"], predictions)
        print(f"  {name:<12} {report.headline} {report.metrics[report.headline]:.4g}")
