"""Compare the compiled neighbour searches with plain torch, on the CPU."""

import torch
import torch_cluster

torch.manual_seed(0)
points, queries = torch.rand(50, 3), torch.rand(8, 3)
distances = torch.cdist(queries, points)


def pairs(edges):
    return sorted(edges.T.tolist())


nearest = distances <= distances.kthvalue(4, dim=1, keepdim=True).values
assert pairs(torch_cluster.knn(points, queries, 4)) == nearest.nonzero().tolist()
within = torch_cluster.radius(points, queries, 0.4, max_num_neighbors=50)
assert pairs(within) == (distances < 0.4).nonzero().tolist()
farthest = torch_cluster.fps(points, ratio=0.1, random_start=False)
assert farthest[1] == (points - points[0]).norm(dim=1).argmax()
