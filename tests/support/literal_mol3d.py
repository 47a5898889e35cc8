"""3DMol as its definition reads: every edge gets its own matrix, and every layer updates every atom."""

import torch


def graph(batch):
    """The heavy atoms' molecules, and each edge's receiver, sender and length."""
    heavy, distances = batch.extras["heavy"], batch.extras["distances"]
    numbers = heavy.flatten().cumsum(0).view_as(heavy) - 1
    molecules, receivers, slots = distances.nonzero().T
    senders = batch.extras["neighbours"][molecules, receivers, slots]
    ends = numbers[molecules, receivers], numbers[molecules, senders]
    return heavy.nonzero()[:, 0], *ends, distances[distances > 0]


def summed(rows, groups, count):
    return rows.new_zeros(count, rows.shape[1]).index_add(0, groups, rows)


def mol3d(network, batch):
    molecules, receivers, senders, distances = graph(batch)
    heavy = batch.extras["heavy"]
    atoms = network.atom_embedding((batch.extras["features"][heavy] - network.centres) / network.scales)
    if network.charge_spin is not None:
        atoms = atoms + network.charge_spin(batch)[molecules]
    expanded = network.expand(distances)
    edges, (count, width) = network.edge_embedding(expanded), atoms.shape
    degrees = torch.bincount(receivers, minlength=count).clamp(min=1)[:, None]
    for layer in network.layers:
        sent = atoms.index_select(0, senders)
        inputs = torch.cat([edges, atoms.index_select(0, receivers), sent], 1)
        hidden = layer.dropout(layer.hidden(inputs).relu())
        matrices = torch.addmm(layer.bias.flatten(), hidden, layer.weight.flatten(1))
        messages = (sent[:, None] @ matrices.view(-1, width, width))[:, 0] / width**0.5
        atoms = atoms + summed(messages, receivers, count) / degrees

    if network.readout == "energy":
        outputs = summed(network.head(atoms), molecules, len(batch))
        if network.edge_terms:
            terms = network.edge_head(torch.cat([expanded, atoms[senders], atoms[receivers]], 1))
            outputs = outputs + summed(terms, molecules[senders], len(batch))
        return outputs / network.sum_divisor
    if network.edge_terms:
        atoms = torch.cat([atoms, summed(expanded, receivers, count)], 1)
    atoms = atoms * batch.extras["pooled"][heavy][:, None]
    return network.head(summed(atoms, molecules, len(batch)) / network.sum_divisor)
