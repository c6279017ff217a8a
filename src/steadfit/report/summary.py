"""What a fit or an audit prints when it ends: lines for a person, or figures for a program."""

from dataclasses import asdict
from typing import Any

from steadfit.audit.summary import Audit
from steadfit.pipeline.evaluation import leak_line
from steadfit.pipeline.outcome import Facts
from steadfit.pipeline.verdict import verdict_of
from steadfit.wording import amount, counted


def summary_lines(audit: Audit, facts: Facts) -> list[str]:
    lines, test = [str(verdict_of(audit, facts.test))], facts.test
    duplicates, outliers = _other_findings(audit)
    if found := [
        counted(count, name) for count, name in ((duplicates, "near duplicate"), (outliers, "outlier")) if count
    ]:
        lines.append(f"Also found: {' and '.join(found)}.")
    if test and test.is_old:
        lines.append(
            f"Test {test.measure}: {test.accuracy:.1%} is old, from before a refit; "
            "measure again with refit --test DATA."
        )
    elif test and test.rmse is not None and test.plain_rmse is not None:
        lines.append(f"Test RMSE: {amount(test.rmse)}, against {amount(test.plain_rmse)} for {test.plain_model}.")
    elif test and test.plain_accuracy is not None:
        lines.append(
            f"Test {test.measure}: {test.accuracy:.1%}, against {test.plain_accuracy:.1%} for {test.plain_model}."
        )
    if test and test.leaked:
        lines.append(leak_line(test.leaked, test.accuracy_without_leaks, test.measure))
    return lines


def summary_figures(audit: Audit, facts: Facts) -> dict[str, Any]:
    """Returns what `fit --json` prints. A name that run.json has too means the same there."""
    verdict, (duplicates, outliers) = verdict_of(audit, facts.test), _other_findings(audit)
    is_measured = audit.is_verified and audit.accuracy_interval is not None
    return {
        "verdict": verdict.name,
        "target": audit.target,
        "headline": verdict.headline,
        "noise_rate": facts.noise_rate,
        "noise_range": facts.noise_range,
        "rows": len(audit.table),
        "flagged": int(audit.table["flagged"].sum()),
        "checked": audit.checked,
        "sampled": audit.sampled,
        "confirmed_wrong": len(audit.confirmed),
        "accuracy": audit.accuracy if is_measured else None,
        "accuracy_interval": audit.accuracy_interval if is_measured else None,
        "duplicates": duplicates,
        "outliers": outliers,
        "test": facts.test and asdict(facts.test),
    }


def _other_findings(audit: Audit) -> tuple[int, int]:
    table = audit.table.reindex(columns=["duplicate_of", "outlier"])
    return int(table["duplicate_of"].count()), int(table["outlier"].sum())
