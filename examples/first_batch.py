from edbench_datasets import dataloader, evaluate, load_dataset

ds = load_dataset("edbench", "ed5-ec")

for batch in dataloader(ds["train"], batch_size=32, num_points=2048, track="density", shuffle=True):
    print(batch.points.shape, batch.density.shape, batch.label.shape)
    break

names = [
    "final_energy",
    "nuclear_repulsion",
    "one_electron",
    "two_electron",
    "exchange_correlation",
    "total_energy",
]
predictions = {"id": list(ds["test"]["id"]), **{name: [0.0] * len(ds["test"]) for name in names}}
print(evaluate(ds["test"], predictions).metrics["mae"])
