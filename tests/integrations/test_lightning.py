import runpy
from pathlib import Path

import lightning
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score

EXAMPLE = Path(__file__).parents[2] / "examples" / "lightning_digits.py"


@pytest.mark.filterwarnings("ignore:.*does not have many workers")
def test_the_example_resumes_with_its_state_and_finds_the_wrong_labels(tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    training, labels, test = example["digits"]()
    lightning.seed_everything(0, verbose=False)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    for epochs, checkpoint in ((3, None), (8, tmp_path / "stopped.ckpt")):
        model = example["Digits"](labels)
        trainer = lightning.Trainer(max_epochs=epochs, enable_checkpointing=False, default_root_dir=tmp_path, **quiet)
        trainer.fit(model, training, ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / "stopped.ckpt")
    assert trainer.test(model, test, verbose=False)[0]["accuracy"] > 0.8
    assert model.criterion.visits.tolist() == [8] * 1400
    is_wrong = labels != load_digits().target[:1400]
    assert average_precision_score(is_wrong, model.criterion.audit()["p_wrong"]) > 0.95
