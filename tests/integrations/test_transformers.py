import datasets
import pytest
import torch
from integrations.toy import ROWS, Model, arguments, new_trainer, rows, train_and_resume
from processes import on_two_ranks
from tiny_models import save_trainable_bert
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, default_data_collator

from steadfit.errors import DataWarning
from steadfit.integrations.criteria import METHODS
from steadfit.integrations.transformers import RobustTrainer

WRONG = list(range(0, ROWS, 10))
CHECKPOINTS = {"save_strategy": "steps", "save_steps": 3}  # an epoch has six steps
PLAIN_SGD = {"optim": "sgd", "max_grad_norm": 0, "lr_scheduler_type": "constant"}


def trained(*args, **keywords):
    trainer = new_trainer(*args, **keywords)
    trainer.train()
    return trainer


def weights(trainer):
    return torch.nn.utils.parameters_to_vector(trainer.model.parameters()).detach()


def is_same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("method", METHODS)
def test_the_audit_names_the_wrong_labels_and_their_classes(tmp_path, method):
    rate = 0.1 if method == "cdr" else None
    audit = trained(tmp_path, {"num_train_epochs": 8}, method=method, cdr_noise_rate=rate).audit()
    assert audit["given"].tolist() == [row["label"] for row in rows()]
    assert sorted(audit.nlargest(5, "p_wrong")["row"]) == audit["row"][audit["flagged"]].tolist() == WRONG
    assert audit["suggested"].tolist() == [row % 3 for row in range(ROWS)]


def test_cross_entropy_trains_and_evaluates_as_trainer_does(tmp_path):
    plain = Trainer(Model(), arguments(tmp_path), train_dataset=rows())
    plain.train()
    robust = trained(tmp_path, method="ce")
    assert torch.allclose(weights(robust), weights(plain), atol=1e-5)
    assert robust.evaluate(rows())["eval_loss"] == pytest.approx(plain.evaluate(rows())["eval_loss"], abs=1e-5)


def test_evaluation_changes_no_state(tmp_path):
    trainer = trained(tmp_path, {"eval_strategy": "steps", "eval_steps": 4}, eval_dataset=rows()[:7])
    assert trainer.predict([{"x": row["x"]} for row in rows()]).predictions.shape == (ROWS, 3)
    assert trainer.criterion.visits.tolist() == [4] * ROWS
    assert (trainer.criterion.pool.sum(1) > 1).all()


def test_accumulated_batches_take_the_step_of_one_large_batch(tmp_path):
    whole = trained(tmp_path, PLAIN_SGD, method="elr", train_dataset=rows()[:40])
    halves = PLAIN_SGD | {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
    assert torch.allclose(weights(trained(tmp_path, halves, method="elr", train_dataset=rows()[:40])), weights(whole))


def test_cdr_selects_the_weights_that_the_users_optimizer_moves(tmp_path):
    model = Model()
    before, optimizer = [w.clone() for w in model.parameters()], torch.optim.AdamW(model.parameters(), weight_decay=0)
    changes = {"max_steps": 1, "per_device_train_batch_size": ROWS}
    keywords = {"train_dataset": rows(), "optimizers": (optimizer, None), "method": "cdr", "cdr_noise_rate": 0.25}
    RobustTrainer(model, arguments(tmp_path, **changes), **keywords).train()
    moved = [int((new != old).sum()) for new, old in zip(model.parameters(), before, strict=True)]
    assert moved[0] + moved[2] == 0.75 * (8 * 16 + 16 * 3) and moved[1::2] == [16, 3]


def resumes_within_an_epoch(folder):
    changes = {"max_steps": 12, "save_strategy": "steps", "save_steps": 9}
    whole, resumed = (Trainer(Model(), arguments(folder, **changes), train_dataset=rows()) for _ in range(2))
    whole.train()
    resumed.train(str(folder / "checkpoint-9"))
    return torch.equal(weights(whole), weights(resumed))


@pytest.mark.parametrize("step", [9, 12, 24], ids=["within an epoch", "between epochs", "at the end"])
def test_a_resumed_run_ends_with_the_same_pools(tmp_path, step):
    if step == 9 and not resumes_within_an_epoch(tmp_path / "plain"):
        pytest.skip("this version of Trainer shuffles the rest of a resumed epoch differently")
    whole, resumed = trained(tmp_path, CHECKPOINTS), new_trainer(tmp_path, CHECKPOINTS)
    resumed.train(True if step == 24 else str(tmp_path / f"checkpoint-{step}"))
    assert is_same(whole.criterion.state_dict(), resumed.criterion.state_dict())
    assert torch.equal(weights(whole), weights(resumed))


def test_a_checkpoint_of_another_training(tmp_path):
    trained(tmp_path, CHECKPOINTS | {"max_steps": 3})
    for other in ({"method": "elr"}, {"train_dataset": rows()[1:]}):
        with pytest.raises(ValueError, match="was trained with gss-sb on 45 rows"):
            new_trainer(tmp_path, **other).train(True)
    (tmp_path / "checkpoint-3" / "steadfit.safetensors").unlink()
    with pytest.warns(DataWarning, match="know nothing of the earlier steps"):
        new_trainer(tmp_path).train(True)


def test_training_again_starts_afresh(tmp_path):
    trainer = trained(tmp_path)
    trainer.train()
    assert trainer.criterion.visits.tolist() == [4] * ROWS


def test_a_collator_gets_the_users_own_items_and_may_make_the_labels(tmp_path):
    def collate(items):
        return default_data_collator([{"x": x, "label": "abc".index(name)} for x, name in items])

    pairs = [(row["x"], "abc"[row["label"]]) for row in rows()]
    trainer = trained(tmp_path, train_dataset=pairs, data_collator=collate)
    assert trainer.audit().equals(trained(tmp_path).audit()) and trainer.data_collator is collate


def test_a_bert_on_a_dataset_with_unused_columns_and_padding(tmp_path):
    save_trainable_bert(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    texts = ["the " * (row % 4) + ("cat", "dog")[row % 2] for row in range(24)]
    data = datasets.Dataset.from_dict({"text": texts, "label": [1, 1] + [0, 1] * 11, **tokenizer(texts)})
    args = arguments(tmp_path, num_train_epochs=20)
    trainer = RobustTrainer(model, args, train_dataset=data, processing_class=tokenizer, method="ce")
    trainer.train()
    assert trainer.audit()["p_wrong"].idxmax() == 0 and trainer.train_dataset is data


def test_rows_without_a_label_are_left_out(tmp_path):
    data = [row | {"label": -100} if number < 20 else row for number, row in enumerate(rows())]
    trainer = trained(tmp_path, {"per_device_train_batch_size": 2}, train_dataset=data)
    audit = trainer.audit()
    assert audit[["given", "suggested", "p_wrong"]][:20].isna().all().all() and not audit["flagged"][:20].any()
    assert audit["given"][20:].tolist() == [row["label"] for row in data[20:]] and weights(trainer).isfinite().all()


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(rows())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "dividemix"}, "must be one of gss-sb"),
        ({"method": "cdr"}, "cdr_noise_rate is the share"),
        ({"cdr_noise_rate": 20}, "cdr_noise_rate is the share"),
        ({"settings": {"warm_up": 0}}, "do not suit gss-sb"),
        ({"method": "gce", "settings": {"q": 0}}, "do not suit gce"),
        ({"compute_loss_func": print}, "leave out"),
        ({"changes": {"max_steps": 2}, "train_dataset": Stream()}, "pass an indexed dataset"),
        ({"train_dataset": [{"x": row["x"]} for row in rows()]}, "has no 'labels'"),
        ({"train_dataset": [row | {"label": [0.0, 1.0, 1.0]} for row in rows()]}, "one class number for each row"),
    ],
)
def test_mistakes_are_named(tmp_path, keywords, message):
    with pytest.raises(ValueError, match=message):
        trained(tmp_path, **keywords)


def test_no_audit_before_training(tmp_path):
    with pytest.raises(ValueError, match="nothing to audit yet"):
        new_trainer(tmp_path).audit()


def test_two_processes_share_the_pools_and_resume_alike(tmp_path):
    step = 4 if resumes_within_an_epoch(tmp_path / "plain") else 3  # an epoch has three steps here
    on_two_ranks(train_and_resume, tmp_path, step)
    first, *others = (state for rank in range(2) for state in torch.load(tmp_path / f"{rank}.pt"))
    assert all(is_same(first, other) for other in others)
    assert first["labels"].tolist() == [row["label"] for row in rows()] and first["visits"].min() == 4
