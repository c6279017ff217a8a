"""report.html: one page that needs no other file and no network."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import jinja2

from steadfit.audit.sampled import FEWEST_TO_VERIFY
from steadfit.pipeline.verdict import verdict_of
from steadfit.report.annotators import annotators_shown
from steadfit.report.curves import charts_of
from steadfit.report.excerpts import Excerpts
from steadfit.report.patterns import PATTERNS
from steadfit.report.slices import slices_shown
from steadfit.wording import amount, chance, counted

if TYPE_CHECKING:
    from steadfit.run.folder import Findings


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
    environment.filters |= {"chance": chance, "amount": amount}
    environment.globals["filtered"] = filtered
    return environment


def filtered(section: str, **values: str) -> str:
    """Returns the link that filters a section's list, as report.js reads it."""
    return "#" + urlencode({f"{section}.{name}": value for name, value in values.items()})


def render(findings: "Findings", excerpts: Excerpts) -> str:
    audit, facts = findings.audit, findings.facts
    table, path = audit.table, facts.data.path
    page, script = templates().get_template("report.html"), templates().get_template("report.js").render()
    text = page.render(
        verdict=verdict_of(audit, facts.test),
        to_verify=FEWEST_TO_VERIFY,
        audit=audit,
        name=path and Path(path).name + f" and {counted(len(facts.data.added), 'added file')}" * bool(facts.data.added),
        changes=facts.data.changes,
        rows=len(table),
        flagged=int(table["flagged"].sum()),
        confirmed=len(audit.confirmed),
        duplicates=int(table["duplicate_of"].count()) if "duplicate_of" in table else 0,
        is_compared="duplicate_of" in table and bool(findings.schema.inputs),
        precision=table["p_wrong"][table["flagged"]].mean(),
        unlabelled=int(table["given"].isna().sum()),
        commonest=table["given"].value_counts(normalize=True).max(),
        classes=len(findings.classes),
        is_opaque=set(findings.schema.inputs.values()) in ({"vectors"}, {"tokens"}),
        excerpts=excerpts,
        pattern=(pattern := PATTERNS[audit.target]),
        confusion=pattern.drawn(audit, findings.classes),
        labels=findings.spelling.counted,
        annotators=annotators_shown(audit),
        slices=slices_shown(audit.slices),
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
