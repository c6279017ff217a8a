"""report.html: one page that needs no other file and no network."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import jinja2

from steadfit.audit.summary import Audit
from steadfit.report.annotators import annotators_shown
from steadfit.report.confusion import confusion_of
from steadfit.report.curves import charts_of
from steadfit.report.excerpts import Excerpts, chance_text
from steadfit.wording import counted

if TYPE_CHECKING:
    from steadfit.run.folder import Findings

# Some honest rows look odd in any data set.
MOST_FLAGS_WHEN_CLEAN, HIGHEST_RATE_WHEN_CLEAN = 0.02, 0.03


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steadfit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "commas": "{:,}".format, "percent": "{:.1%}".format}
    environment.filters["chance"] = chance_text
    return environment


def render(findings: "Findings", excerpts: Excerpts) -> str:
    audit, facts = findings.audit, findings.facts
    table, path = audit.table, facts.data.path
    page, script = templates().get_template("report.html"), templates().get_template("report.js").render()
    text = page.render(
        verdict=_verdict(audit),
        audit=audit,
        name=path and Path(path).name,
        rows=len(table),
        labelled=int(table["given"].notna().sum()),
        flagged=int(table["flagged"].sum()),
        confirmed=len(audit.confirmed),
        duplicates=int(table["duplicate_of"].count()) if "duplicate_of" in table else 0,
        is_compared="duplicate_of" in table and bool(findings.schema.inputs),
        precision=table["p_wrong"][table["flagged"]].mean(),
        classes=len(findings.classes),
        is_opaque=set(findings.schema.inputs.values()) in ({"vectors"}, {"tokens"}),
        excerpts=excerpts,
        confusion=confusion_of(table, audit.confirmed),
        annotators=annotators_shown(audit.annotators),
        charts=charts_of(findings.history),
        method=facts.method,
        model=facts.model,
        reasons=facts.reasons,
        left_out=findings.schema.left_out,
        test=facts.test,
        weighs_classes=bool(facts.options.get("class_weight")),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return text.encode(errors="replace").decode()  # a file's name may not be valid Unicode


def _verdict(audit: Audit) -> Literal["unknown", "clean", "ambiguous", "unlocated", "noisy"]:
    flagged, labelled = audit.table["flagged"].sum(), audit.table["given"].notna().sum()
    if audit.noise_rate is None:
        return "unknown"
    if audit.is_ambiguous:
        return "ambiguous"
    if flagged <= MOST_FLAGS_WHEN_CLEAN * labelled and audit.noise_rate <= HIGHEST_RATE_WHEN_CLEAN:
        return "clean" if audit.interval or audit.noise_range[1] <= 2 * HIGHEST_RATE_WHEN_CLEAN else "ambiguous"
    return "noisy" if flagged else "unlocated"
