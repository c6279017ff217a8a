"""Every method with its defaults on scikit-learn's digits, with 40% symmetric noise: an mlp, 40 epochs."""

from common import Record, arguments
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from steadfit import Classifier, noise
from steadfit.methods.registry import METHODS


def accuracy(method: str, seed: int, device: str | None) -> dict[str, float]:
    x, x_test, truth, y_test = train_test_split(*load_digits(return_X_y=True), random_state=seed)
    model = Classifier(method, "mlp", epochs=40, random_state=seed, device=device)
    return {"accuracy": model.fit(x, noise.symmetric(truth, 0.4, seed=seed)).score(x_test, y_test)}


if __name__ == "__main__":
    flags = arguments(__doc__, ["auto", *METHODS], seeds=1)
    record = Record(flags.out, "digits")
    for method in flags.only:
        for seed in flags.seeds:
            record.measure(accuracy, method, seed, flags.device, method=method, seed=seed)
    record.print_means(["method"], ["accuracy"])
