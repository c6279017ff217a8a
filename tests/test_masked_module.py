import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from steadfit import Classifier


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(4, 8), nn.Linear(8, 2)

    def forward(self, ids):
        return self.head(self.words(ids[:, 0]))


class MaskedBag(Bag):
    def forward(self, ids, mask):
        assert torch.equal(mask, (ids > 0).long())
        return self.head((self.words(ids) * mask[..., None]).sum(1))


@pytest.mark.parametrize("module", [Bag, MaskedBag])
def test_a_dataset_of_ids_masks_and_labels(module):
    torch.manual_seed(0)
    ids, labels = torch.tensor([[1, 3, 0], [2, 0, 0]] * 30), torch.tensor([0, 1] * 30)
    model = Classifier("ce", module(), epochs=20, settings={"lr": 0.05}).fit(TensorDataset(ids, ids > 0, labels))
    assert model.predict(TensorDataset(ids, ids > 0)).tolist() == labels.tolist()
    assert model.score(TensorDataset(ids, ids > 0, labels)) == 1
