"""Models by name, each imported only when it is used."""

MODELS = {
    "mean": ".floors:Mean",
    "composition": ".floors:Composition",
    "promolecule": ".floors:Promolecule",
    "pointvector": ".models.pointvector:PointVector",
    "x3d": ".models.x3d:X3D",
    "geoformer": ".models.geoformer:GeoFormer",
    "equiformer-v2": ".models.equiformer_v2:EquiformerV2",
    "hgegnn": ".models.hgegnn:HGEGNN",
}
