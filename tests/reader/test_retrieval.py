import math

import numpy as np
import pytest

from sysmill.reader import retrieval


def test_scores_equal_a_plain_count_over_the_triplets(table):
    embeddings = np.random.default_rng(0).integers(-2, 3, (len(table), 3))

    def distance(anchors, candidates):
        return -np.abs(candidates - anchors[:, None]).sum(axis=2)

    options, ranks = {"pool": 7, "mode": "cross", "seed": 4}, []
    for batch in table.triplets(1, **options):
        anchor, positive, pool = (
            embeddings[batch[k]["row"]] for k in ("anchor", "positive", "pool")
        )
        to_positive = np.abs(positive - anchor).sum()
        ranks.append(1 + sum(np.abs(other - anchor).sum() <= to_positive for other in pool))
    result = retrieval(table, embeddings, k=(1, 3), similarity=distance, **options)
    assert result.queries == result["queries"] == len(ranks)
    assert result.recall == {k: sum(rank <= k for rank in ranks) / len(ranks) for k in (1, 3)}
    assert math.isclose(result.mrr, sum(1 / rank for rank in ranks) / len(ranks))


def test_an_embedding_of_the_name_scores_best_whatever_its_length(table):
    names = np.unique(table.index["name"].to_pylist(), return_inverse=True)[1]
    lengths = np.random.default_rng(0).uniform(0.01, 100, (len(table), 1))
    result = retrieval(table, np.eye(names.max() + 1)[names] * lengths + 1e-3 * lengths)
    assert (result.recall, result.mrr) == ({1: 1, 5: 1, 10: 1}, 1)


@pytest.mark.parametrize("width", [1, 7, 33, 128])
@pytest.mark.parametrize("scale", [0, 1])
def test_a_constant_embedding_scores_worst(table, width, scale):
    vector = scale * np.random.default_rng(0).normal(size=width).astype(np.float32)
    result = retrieval(table, np.tile(vector, (len(table), 1)), pool=20, k=(20, 21))
    assert result.recall == {20: 0, 21: 1}


def test_a_nan_or_a_wrong_shape_is_an_error(table):
    embeddings = np.ones((len(table), 2))
    with pytest.raises(ValueError, match="a line for each row"):
        retrieval(table, embeddings[1:])
    with pytest.raises(ValueError, match="similarity gave NaN"):
        retrieval(table, embeddings, similarity=lambda _, others: others[..., 0] * np.nan)
    embeddings[17, 1] = np.nan
    with pytest.raises(ValueError, match="row 17 holds NaN"):
        retrieval(table, embeddings)
