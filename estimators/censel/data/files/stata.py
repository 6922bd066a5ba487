"""Stata's .dta files."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from censel.data.columns import number_label
from censel.data.files.options import check_size
from censel.data.files.source import Source, parsing


def read_stata(source: Source) -> pa.Table:
    """Every missing code, from ``.`` to ``.z``, is a missing value."""
    import pyreadstat  # Slow to import, and few callers need it.

    settings: dict[str, Any] = {"encoding": source.options.encoding, "output_format": "dict"}
    with parsing("Stata"):
        _, about = pyreadstat.read_dta(source.path, metadataonly=True, **settings)
        check_size(source.max_bytes, rows=about.number_rows or 0, columns=about.number_columns)
        columns, about = pyreadstat.read_dta(source.path, **settings)
        fields, arrays = [], []
        for name in about.column_names:
            cells = pa.array(columns.pop(name), from_pandas=True)
            cells, metadata = _labelled(cells, about.variable_value_labels.get(name, {}))
            fields.append(pa.field(name, cells.type, metadata=metadata))
            arrays.append(cells)
    return pa.table(arrays, schema=pa.schema(fields))


def _labelled(cells: pa.Array, labels: Mapping[Any, str]) -> tuple[pa.Array, dict[str, str] | None]:
    """Categories in the order of their codes, when every value has a label.

    A column with labels on only some values, such as a top code, is a quantity and stays one.
    """
    if not labels or not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return cells, None
    distinct = pc.unique(cells).drop_null().sort()
    codes = distinct.to_pylist()
    if not codes or not all(labels.get(code) for code in codes):
        return cells, None
    uses = Counter(labels[code] for code in codes)
    levels = [labels[code] if uses[labels[code]] == 1 else f"{labels[code]} ({number_label(code)})" for code in codes]
    categories = pa.DictionaryArray.from_arrays(pc.index_in(cells, value_set=distinct), levels)
    return categories, {"codes": json.dumps(codes)}
