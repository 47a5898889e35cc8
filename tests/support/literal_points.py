"""PointVector and X-3D as published: every neighbourhood padded to full size, and stock batch normalisation.

Each function reads the weights of the network that it is given, and none of its code.
"""

import torch
from torch import nn
from torch.nn.functional import leaky_relu, relu

from edbench_baselines.models.x3d import FORWARDS


def ball_queries(network, batch):
    """Each stage's neighbours [B, n, size]: the first hits in index order, padded with the very first."""
    points, stages = batch.points, []
    for radius in network.radii:
        centres, n_points = points[:, : (points.shape[1] + 1) // 2], points.shape[1]
        distances = torch.cdist(centres, points, compute_mode="donot_use_mm_for_euclid_dist")
        numbers = torch.where(distances < radius, torch.arange(n_points), n_points)
        hits = nn.functional.pad(numbers, (0, network.neighbours), value=n_points)
        hits = hits.topk(network.neighbours, largest=False).values
        stages.append(torch.where(hits < n_points, hits, hits[..., :1]))
        points = centres
    return stages


def pointvector(network, batch, neighbours=None):
    features, points = _stages(network, batch, neighbours, _vector_stage)
    last = network.global_stage
    features = relu(_block(last.second, relu(_block(last.first, torch.cat([points, features], -1)))))
    return _head(network, features)


def x3d(network, batch, neighbours=None):
    features, points = _stages(network, batch, neighbours, _x3d_stage)
    last = network.global_stage
    return _head(network, relu(_block(last.feature, features)) + relu(_block(last.position, points)))


def _stages(network, batch, neighbours, apply):
    points = batch.points
    features = network.stem(torch.cat([points, batch.density[..., None]], -1))
    neighbours = neighbours or ball_queries(network, batch)
    for stage, radius, hits in zip(network.stages, network.radii, neighbours, strict=True):
        centres = points[:, : hits.shape[1]]
        features = apply(
            stage, features, hits, centres, (_group(points, hits) - centres[:, :, None]) / radius
        )
        points = centres
    return features, points


def _vector_stage(stage, features, hits, centres, offsets):
    own = features[:, : centres.shape[1]]
    difference = _norm(stage.difference, _group(features, hits) - own[:, :, None])
    y = leaky_relu(difference + _block(stage.offset, offsets), 0.2)
    alpha, beta, z = relu(_block(stage.azimuth, y)), relu(_block(stage.inclination, y)), stage.length(y)
    across = z * beta.sin()
    vectors = torch.stack([across * alpha.cos(), across * alpha.sin(), z * beta.cos()], 2)
    pooled = (vectors.amax(3) * stage.projection).sum(2)
    pooled = leaky_relu(_norm(stage.projection_norm, pooled), 0.2)
    return leaky_relu(_block(stage.widen, pooled) + _block(stage.skip, own), 0.2)


def _x3d_stage(stage, features, hits, centres, offsets):
    g, p = _group(relu(_block(stage.feature, features)), hits), relu(_block(stage.offset, offsets))
    if not hasattr(stage, "kernel"):
        return (g + p).amax(2)
    _, s, v = torch.linalg.svd(offsets, full_matrices=False)
    s1, s2, s3 = s.unbind(-1)
    ratios = torch.stack([s1 - s2, s2 - s3, s3], -1) / (s1[..., None] + 1e-10)
    v1 = v[:, :, 0] * (v[:, :, 0] @ v.new_tensor(FORWARDS)).sign()[..., None]
    c = stage.code(torch.cat([ratios, (s[..., None] * v.abs()).sum(2), centres, offsets.std(2), v1], -1))
    attention = (stage.key(offsets) * c[:, :, None]).sum(-1).softmax(2)
    c = c + (attention[..., None] * stage.value(offsets)).sum(2)
    matrix, bias = stage.kernel(c).unflatten(-1, (-1, 4)).mT.split([3, 1], 2)
    return (p * g + relu(_norm(stage.kernel_norm, offsets @ matrix + bias))).amax(2)


def _head(network, features):
    first, _, drop_first, second, _, drop_second, output = network.head
    return output(drop_second(relu(_block(second, drop_first(relu(_block(first, features.amax(1))))))))


def _group(values, hits):
    rows = hits + values.shape[1] * torch.arange(len(values))[:, None, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).view(*hits.shape, -1)


def _norm(norm, values):
    return nn.BatchNorm1d.forward(norm, values.flatten(0, -2)).view_as(values)


def _block(block, values):
    return _norm(block.norm, block.linear(values))
