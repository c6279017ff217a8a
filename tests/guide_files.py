"""The made-up files that the task guides read, and the reviewers who fill in their sheets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

GUIDES = ["tables", "images", "text", "tags", "numbers", "sources", "votes", "tools", "findings", "review", "notebook"]
GUIDES += ["weekly", "serving", "scale"]
OTHER = {"approve": "reject", "reject": "approve", "refer": "reject"}


def true_labels(loans):
    by_debt = np.where(loans["debt"] > 0.4 * loans["income"], "reject", "approve")
    return pd.Series(np.where(loans["purpose"] == "business", "refer", by_debt), loans.index)


def made_up_loans(count, first_id, purposes=("car", "house", "study")):
    random = np.random.default_rng(first_id)
    income = random.integers(200, 900, count) * 100
    debt = income * random.normal(random.choice([0.2, 0.6], count), 0.07).clip(0)
    loans = pd.DataFrame({"id": [f"L-{first_id + row}" for row in range(count)], "income": income})
    loans["debt"], loans["purpose"] = debt.round(-2).astype(int), random.choice(purposes, count)
    loans["applied"] = np.datetime64("2025-01-01") + random.integers(0, 365, count)
    return loans.assign(label=true_labels(loans))


def spoiled(loans, is_wrong):
    return loans.assign(label=loans["label"].mask(is_wrong, loans["label"].map(OTHER)))


def write_loans(random):
    loans, test = made_up_loans(300, 1000), made_up_loans(200, 5000)
    noisy = spoiled(loans, random.random(300) < 0.1)
    noisy.to_csv("loans.csv", index=False)
    noisy.drop(columns="label").to_csv("applications.csv", index=False)
    spoiled(test, test.index % 50 == 7).to_csv("test.csv", index=False)
    made_up_loans(5, 9000).drop(columns="label").to_csv("new.csv", index=False)
    vendor = random.choice(["north", "south", "east", "west"], 300)
    by_vendor = spoiled(loans, random.random(300) < np.where(vendor == "west", 0.4, 0.02))
    by_vendor.assign(vendor=vendor).to_csv("vendors.csv", index=False)
    rates = {"first": 0.05, "second": 0.15, "third": 0.35}
    votes = [spoiled(loans, random.random(300) < rate).assign(annotator=name) for name, rate in rates.items()]
    pd.concat(votes).sort_index(kind="stable")[["id", "annotator", "label"]].to_csv("votes.csv", index=False)


def write_weekly_exports():
    """The annotators approve every high income. The second export repeats the first, and brings a new class."""
    weeks = [made_up_loans(300, 1000), made_up_loans(150, 2000, ("car", "house", "study", "business"))]
    tasks = []
    for week, loans in enumerate(weeks, 1):
        labels = loans["label"].mask((loans["income"] > 65_000) & (loans["label"] == "reject"), "approve")
        for data, label in zip(loans[["income", "debt", "purpose"]].to_dict("records"), labels, strict=True):
            result = [{"from_name": "decision", "type": "choices", "value": {"choices": [label]}}]
            annotation = {"completed_by": 1 + len(tasks) % 2, "result": result}
            tasks.append({"id": 1 + len(tasks), "data": data, "annotations": [annotation]})
        Path(f"week{week}.json").write_text(json.dumps(tasks))
    Path("export.json").write_text(Path("week1.json").read_text())


def write_tickets_and_prices(random):
    rows = pd.DataFrame({"charges": random.poisson(2, 200), "days_late": random.integers(0, 20, 200)})
    rows["amount"] = random.uniform(5, 200, 200).round(2)
    has_tag = np.c_[rows["charges"] > 2, rows["days_late"] > 10, rows["amount"] > 120] & (
        random.random((200, 3)) > 0.15
    )
    tags = ["; ".join(np.array(["billing", "delivery", "refund"])[row]) for row in has_tag]
    rows.assign(label=tags).to_csv("tickets.csv", index=False)
    rows.head(5).to_csv("new-tickets.csv", index=False)
    flats = pd.DataFrame({"area": random.integers(25, 140, 200), "rooms": random.integers(1, 6, 200)})
    rent = (200 + 9 * flats["area"] + 40 * flats["rooms"]) * random.lognormal(0, 0.05, 200)
    rent[[2, 50, 120]] *= [100, 0, 0.1]
    flats.assign(rent=rent.round(2)).to_csv("flats.csv", index=False)
    flats.tail(5).to_csv("new-flats.csv", index=False)


def write_texts_and_images(random):
    reviews = pd.DataFrame(
        {"review": [f"It {('broke', 'still works well')[n % 2]} after {n + 2} days" for n in range(20)]}
    )
    reviews.assign(mood=["bad", "good"] * 10).to_csv("reviews.csv", index=False)
    reviews.head(2).to_csv("new-reviews.csv", index=False)
    Path("classes.csv").write_text("label,description\nbad,a complaint that it broke\ngood,praise for working well\n")
    for folder, count in (("photos/cat", 4), ("photos/dog", 4), ("new-photos", 1)):
        Path(folder).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(random.integers(0, 255, (24, 24, 3), np.uint8)).save(f"{folder}/{number}.jpg")


def write_guide_files():
    random = np.random.default_rng(0)
    write_loans(random)
    write_weekly_exports()
    write_tickets_and_prices(random)
    write_texts_and_images(random)


def answer_before(arguments):
    """Does what a guide asks of the reader before a command with --checked."""
    if "--checked" in arguments:
        path = Path(arguments[arguments.index("--checked") + 1])
        (annotate_tasks if path.suffix == ".json" else fill_in_sheet)(path)


def fill_in_sheet(path):
    """The answers are true, but the second reviewer contradicts the first on one row."""
    sheet = pd.read_csv(path, dtype={"key": str})
    sheet["label"] = true_labels(sheet)
    if path.stem == "second":
        is_shared = sheet["row"].isin(pd.read_csv("run/checked.csv")["row"])
        sheet = spoiled(sheet, is_shared & (is_shared.cumsum() == 1))
    sheet.to_csv(path, index=False)


def annotate_tasks(path):
    """The reviewer accepts the first ten suggestions in Label Studio."""
    tasks = json.loads(Path("tasks.json").read_text())[:10]
    path.write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
