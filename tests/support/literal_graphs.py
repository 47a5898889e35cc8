"""GeoFormer, EquiformerV2 and HGEGNN as published, with none of the networks' shortcuts.

Each function reads the weights of the network that it is given.
"""

import math

import torch
from torch.nn.functional import normalize, silu

from edbench_baselines.layers.spherical import edge_frames, sphere_grid, wigner_matrices


def geoformer(network, batch):
    """All pairs of the padded batch, and every layer's pair update."""
    mask = batch.atom_mask
    x = network.embedding_norm(_padded_atoms(network, batch))
    vectors = batch.positions[:, None] - batch.positions[:, :, None]
    r = 5 * vectors.norm(dim=-1, keepdim=True) / network.cutoff
    inside = (r < 5) & (mask[:, None] & mask[:, :, None])[..., None]
    envelope = inside * ((math.pi * r / 5).cos() + 1) / 2
    means, gamma = torch.linspace(math.exp(-5), 1, 32, dtype=r.dtype), ((1 - math.exp(-5)) / 16) ** -2
    e = inside * silu(network.pair_embedding(envelope * (-gamma * ((-r).exp() - means) ** 2).exp()))
    for layer, update in zip(network.layers, network.pair_updates, strict=True):
        q, k, v, d = (
            part.unflatten(-1, (layer.heads, -1))
            for part in (layer.query(x), layer.key(x), layer.value(x), silu(layer.pair_filter(e)))
        )
        a = silu(torch.einsum("bihc,bjhc,bijhc->bijh", q, k, d)) * envelope
        m = torch.einsum("bijh,bjhc->bijhc", a, v).flatten(-2)
        u = torch.einsum("bijc,bijx->bixc", inside * update.message(m), normalize(vectors, dim=-1))
        ends = update.ends(u)
        if update.damped:
            ends = ends / (1 + ends.square().mean((2, 3), keepdim=True)).sqrt()
        s, t = ends.chunk(2, -1)
        e = e + silu(update.gate(e)) * torch.einsum("bixc,bjxc->bijc", s, t)
        x = layer.attention_norm(x + m.sum(2))
        x = layer.feed_forward_norm(x + layer.feed_forward(x))
    sums = (network.readout(x) * mask[..., None]).sum(1) / network.sum_divisor
    return sums if network.offset is None else sums + 30 * network.offset


def equiformer_v2(network, batch):
    """One molecule at a time, in evaluation mode: coefficients by degree throughout, and every grid."""
    embedded = _padded_atoms(network, batch)
    return torch.stack(
        [
            _equiformer_molecule(network, scalars[real], numbers[real], positions[real])
            for scalars, numbers, positions, real in zip(
                embedded, batch.atomic_numbers, batch.positions, batch.atom_mask, strict=True
            )
        ]
    )


def _equiformer_molecule(network, scalars, numbers, positions):
    sizes = network.sizes
    top, cut = sizes.max_degree, sizes.max_order
    degree, order = torch.tensor([(n, m) for n in range(top + 1) for m in range(-n, n + 1)]).T
    gain = torch.where(degree > cut, ((2 * degree.double() + 1) / (2 * cut + 1)).sqrt(), 1) * (
        order.abs() <= cut
    )
    to_grid, from_grid = sphere_grid(top, sizes.resolution)

    source, target = _nearest_pairs(positions, None, network.neighbours)
    vectors = positions[source] - positions[target]
    source, target, vectors = (
        part[vectors.norm(dim=1) < network.cutoff] for part in (source, target, vectors)
    )
    wigner = wigner_matrices(edge_frames(vectors, random_roll=False), top)
    means = torch.linspace(0, network.cutoff, sizes.bases, dtype=vectors.dtype)
    bases = (-0.5 * ((vectors.norm(dim=1, keepdim=True) - means) / (2 * means[1])) ** 2).exp()

    def radial(module):
        ends = module.sender[numbers[source]], module.receiver[numbers[target]]
        return module.rest(module.first(torch.cat([bases, *ends], 1)))

    def rotate_back_and_sum(messages):
        rotated = wigner.mT @ (messages * gain[:, None])
        return rotated.new_zeros(len(numbers), *rotated.shape[1:]).index_add(0, target, rotated)

    def convolve(module, x):
        zero = module.order_zero(x[:, order == 0].flatten(1))
        y = x.new_zeros(len(x), len(order), module.n_outputs)
        y[:, order == 0] = zero[:, module.n_scalars :].view(len(x), top + 1, -1)
        for m, linear in enumerate(module.orders, 1):
            product = torch.complex(x[:, order == m], x[:, order == -m]).flatten(1)
            product = (product @ torch.complex(*linear.weight.chunk(2)).T).view(len(x), top + 1 - m, -1)
            y[:, order == m], y[:, order == -m] = product.real, product.imag
        return y, zero[:, : module.n_scalars]

    def by_degree(module, x):
        return torch.stack([module.maps[n](x[:, place]) for place, n in enumerate(degree.tolist())], 1)

    def norm(module, x):
        balanced = sum(x[:, degree == n].square().mean((1, 2)) for n in range(1, top + 1)) / top
        rest = x[:, 1:] / (balanced[:, None, None] + 1e-5).sqrt() * module.gain[degree[1:] - 1]
        return torch.cat([module.scalars(x[:, :1]), rest], 1)

    def attend(module, x):
        x = wigner @ torch.cat([x[source], x[target]], 2)
        slots = [(n, m) for m in range(cut + 1) for n in range(m, top + 1)]
        slot = [
            slots.index((n, min(abs(m), cut))) for n, m in zip(degree.tolist(), order.tolist(), strict=True)
        ]
        x, extra = convolve(module.first, x * radial(module.radial).view(len(x), len(slots), -1)[:, slot])
        keys, gate = extra[:, : -module.hidden], extra[:, None, -module.hidden :]
        x = (from_grid * gain[:, None]) @ silu((to_grid * gain) @ x)
        x, _ = convolve(module.second, torch.cat([silu(gate), x[:, 1:]], 1))
        keys = module.score_norm(keys.view(len(x), module.heads, -1))
        scores = ((0.6 * keys + 0.4 * keys * (2 * keys.sigmoid() - 1)) * module.score).sum(2).exp()
        weights = scores / ((target[:, None] == target).to(scores) @ scores)
        x = (x.unflatten(2, (module.heads, -1)) * weights[:, None, :, None]).flatten(2)
        return by_degree(module.projection, rotate_back_and_sum(x))

    def feed_forward(module, x):
        first, second, third = module.on_grid
        y = from_grid @ third(silu(second(silu(first(to_grid @ by_degree(module.enter, x))))))
        return by_degree(module.leave, torch.cat([silu(module.on_scalars(x[:, :1])), y[:, 1:]], 1))

    surroundings = scalars.new_zeros(len(source), len(order), sizes.channels)
    surroundings[:, order == 0] = radial(network.surroundings).view(len(source), top + 1, -1)
    x = rotate_back_and_sum(surroundings) / 23.395 + (degree == 0)[:, None] * scalars[:, None]
    for block in network.blocks:
        x = x + attend(block.attention, norm(block.attention_norm, x))
        x = x + feed_forward(block.feed_forward, norm(block.feed_forward_norm, x))
    return feed_forward(network.readout, norm(network.readout_norm, x))[:, 0].mean(0)


def hgegnn_graph(network, batch):
    """Each node's position, and each edge's source, target and type. A molecule's nodes stand together."""
    nodes, edges, first = [], [], 0
    for number in range(len(batch)):
        atoms = batch.positions[number, batch.atom_mask[number]]
        points = batch.points[number, batch.point_mask[number]]
        kinds = [(atoms, first), (points, first + len(atoms))]
        virtual = first + len(atoms) + len(points)
        nodes += [atoms, points]
        for kind, ((own, start), (other, other_start)) in enumerate([kinds, kinds[::-1]]):
            source, target = _nearest_pairs(own, None, network.neighbours)
            edges.append((start + source, start + target, 0))
            source, target = _nearest_pairs(own, other, network.neighbours)
            edges.append((other_start + source, start + target, 1))
            if network.virtual_nodes:
                members, hub = start + torch.arange(len(own)), torch.full((len(own),), virtual + kind)
                edges += [(members, hub, 3), (hub, members, 3), (hub[:1], hub[:1] + 1 - 2 * kind, 2)]
                nodes.append(own.mean(0, keepdim=True))
        first = virtual + 2 * network.virtual_nodes
    columns = [torch.stack([source, target, torch.full_like(source, kind)]) for source, target, kind in edges]
    return torch.cat(nodes), *torch.cat(columns, 1)


def hgegnn(network, batch, neighbours=None):
    """The first message layer on each edge's whole input. The discarded coordinate update is left out."""
    positions, source, target, edge_type = neighbours or hgegnn_graph(network, batch)
    tokens, parts, is_point = network.embedding.elements.weight, [], []
    for atoms, real, n_points in zip(
        _padded_atoms(network, batch), batch.atom_mask, batch.point_mask.sum(1).tolist(), strict=True
    ):
        others = [99] * n_points + [98] * 2 * network.virtual_nodes
        parts += [atoms[real], tokens[others]]
        is_point += [False] * int(real.sum()) + [token == 99 for token in others]
    h = torch.cat(parts)
    squared_distance = (positions[source] - positions[target]).square().sum(1, keepdim=True)
    if network.log_lengths:
        squared_distance = (squared_distance + 1e-3).log()
    types = network.edge_types.index_select(0, edge_type)
    for layer in network.layers:
        inputs = torch.cat([h.index_select(0, target), h.index_select(0, source), squared_distance, types], 1)
        m = silu(layer.second(silu(layer.first(inputs))))
        summed = torch.zeros_like(h).index_add(0, target, m * layer.gate(m).sigmoid())
        h = h + layer.update(torch.cat([h, summed], 1))
    density = network.output(h)[torch.tensor(is_point)]
    return h.new_zeros(batch.point_mask.shape).masked_scatter(batch.point_mask, density)


def _padded_atoms(network, batch):
    embedding = network.embedding
    x = embedding.elements(batch.atomic_numbers)
    return x if embedding.charge_spin is None else x + embedding.charge_spin(batch)[:, None]


def _nearest_pairs(targets, sources, count):
    """From all distances; of those equal to 0.001 Bohr^2, the earlier source."""
    squares = (
        torch.cdist(targets.double(), (targets if sources is None else sources).double()) ** 2 * 1e3
    ).round()
    if sources is None:
        squares.fill_diagonal_(torch.inf)
    nearest = squares.argsort(dim=1, stable=True)[:, : min(count, squares.shape[1] - (sources is None))]
    return nearest.flatten(), torch.arange(len(targets)).repeat_interleave(nearest.shape[1])
