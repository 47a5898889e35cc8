"""A release's columns as Hugging Face features. Importing this module imports `datasets`."""

import datasets
import pyarrow as pa


def features_of(schema: pa.Schema) -> datasets.Features:
    features = datasets.Features.from_arrow_schema(schema)
    # Plain nested lists would reach torch one Python float at a time.
    for name, dtype in (("positions", "float64"), ("points", "float32")):
        if name in features:
            features[name] = datasets.Array2D((None, 3), dtype)
    return features
