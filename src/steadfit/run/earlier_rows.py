"""Where the rows of a RUN's results are in the data that is at hand."""

import numpy as np
import pandas as pd

from steadfit.data.identity import Identities
from steadfit.data.keys import fingerprint
from steadfit.run.folder import Findings


def stored_identities(findings: Findings) -> Identities:
    """Without keys: a RUN stores none but those of its answers, since a short row can be guessed from its hash."""
    table, unread = findings.audit.table, [(each["row"], each["id"]) for each in findings.facts.data.skipped]
    return Identities(table["row"].to_numpy(), table["id"].to_numpy(object), bool(findings.schema.id), unread=unread)


def keeps_rows(findings: Findings, identities: Identities, labels: np.ndarray | None) -> bool:
    """Whether each of the RUN's rows still has its number. Labels may have changed, and rows may follow."""
    old, count = stored_identities(findings), findings.facts.data.rows
    if identities.hashes is None or not np.array_equal(identities.readable[:count], old.readable):
        return False
    if old.has_id_column and not np.array_equal(identities.ids[:count], old.ids[:count]):
        return False
    return holds_rows(findings, np.arange(count), identities.hashes, labels)


def earlier_positions(findings: Findings, identities: Identities, labels: np.ndarray | None) -> np.ndarray:
    """Returns the position that each of the RUN's rows has now, or -1 where neither its place nor its id tells."""
    old = stored_identities(findings)
    if keeps_rows(findings, identities, labels):
        return np.arange(len(old.readable))
    if not old.has_lasting_ids:
        return np.full(len(old.readable), -1)
    named = pd.DataFrame({"row": -1, "id": old.ids[: len(old.readable)], "key": None})
    return identities.positions(identities.find(named))


def earlier_labels(findings: Findings, identities: Identities, labels: np.ndarray | None) -> pd.Series:
    """Returns the RUN's labels, by the numbers that their rows have now."""
    at = earlier_positions(findings, identities, labels)
    earlier = findings.audit.table["given"][at >= 0].set_axis(identities.readable[at[at >= 0]])
    return earlier[~earlier.index.duplicated(keep=False)]


def holds_rows(findings: Findings, at: np.ndarray, keys: np.ndarray, labels: np.ndarray | None) -> bool:
    """Whether the rows at these positions have the inputs of the RUN's."""
    if (at < 0).any():
        return False
    # The fingerprint covers the labels as they were written, which one of these still has.
    table = findings.audit.table
    versions = [None if labels is None else labels[at], table["given"].to_numpy(object)]
    versions += [findings.votes.majority(table["row"].to_numpy())] if findings.votes else []
    return findings.facts.data.fingerprint in (fingerprint(keys[at], each) for each in versions)
