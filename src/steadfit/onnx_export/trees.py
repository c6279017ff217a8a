"""Decision trees as ONNX's own operator for them, which is many times faster than a walk made of tensors."""

import numpy as np

from steadfit.models.boosted import BoostedTrees, Nodes
from steadfit.models.forest import Forest
from steadfit.onnx_export.graph import ML, Value


def tree_logits(trees: BoostedTrees | Forest, features: Value) -> Value:
    return _boosted(trees, features) if isinstance(trees, BoostedTrees) else _forest(trees, features)


def _boosted(trees: BoostedTrees, features: Value) -> Value:
    logits = _leaf_sums(features, trees.nodes, trees.outputs)
    return (logits * np.array([-0.5, 0.5], np.float32) if trees.is_shared else logits) + trees.bias.numpy()


def _forest(forest: Forest, features: Value) -> Value:
    """Each tree gives a line in a table of shares, since the operator would take 30 bytes for each share of a class."""
    roots, branches = forest.roots.numpy(), forest.branches.numpy()
    table, lines = np.unique(forest.shares.numpy(), axis=0, return_inverse=True)
    nodes = Nodes(
        roots, forest.columns.numpy(), forest.thresholds.numpy(), branches, lines.ravel()[forest.lines.numpy()]
    )
    shares = features.graph.op("Gather", table, _leaf_sums(features, nodes, len(roots)).cast(np.int64)).cast(np.float32)
    mean = shares.op("ReduceMean", [1], keepdims=0) / np.float32(forest.whole)
    return (mean + np.float32(0.1 / forest.shares.shape[1])).op("Log")


def _leaf_sums(features: Value, table: Nodes, outputs: int) -> Value:
    """The trees take turns to add their leaf's value to an output."""
    roots, columns, thresholds, branches, values = table
    nodes = np.arange(len(columns))
    trees, is_leaf = np.searchsorted(roots, nodes, side="right") - 1, branches[:, 0] == nodes
    numbers, children = nodes - roots[trees], (branches - roots[trees, None]) * ~is_leaf[:, None]
    return features.op(
        "TreeEnsembleRegressor",
        domain=ML,
        n_targets=outputs,
        nodes_treeids=trees.tolist(),
        nodes_nodeids=numbers.tolist(),
        nodes_featureids=columns.tolist(),
        nodes_values=thresholds.tolist(),
        nodes_modes=np.where(is_leaf, b"LEAF", b"BRANCH_LEQ").tolist(),
        nodes_truenodeids=children[:, 0].tolist(),
        nodes_falsenodeids=children[:, 1].tolist(),
        target_treeids=trees[is_leaf].tolist(),
        target_nodeids=numbers[is_leaf].tolist(),
        target_ids=(trees[is_leaf] % outputs).tolist(),
        target_weights=values[is_leaf].astype(float).tolist(),
    )
