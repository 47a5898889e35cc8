"""Running calculations on Dask workers, so that neither a molecule nor a machine can lose the rest."""
