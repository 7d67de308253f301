"""Dataframes as CSV and Parquet files."""

import json
from typing import IO, Any

import pandas as pd

from experiment.errors import import_extra

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_csv(frame: pd.DataFrame, file: IO[bytes]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    safe = frame.copy(deep=False)
    for name in frame.select_dtypes(["object", "str"]):
        safe[name] = frame[name].map(lambda value: _inert(_cell(value)))
    safe.rename(columns=_inert).to_csv(file, index=False)


def write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    """A column must have one type, so one with lists or mixed types becomes text."""
    import_extra("pyarrow", "parquet")
    typed = frame.copy(deep=False)
    for name in frame.columns[frame.dtypes == "object"]:
        if pd.api.types.infer_dtype(frame[name]) not in ("boolean", "empty", "string"):
            typed[name] = frame[name].map(lambda value: str(_cell(value)), na_action="ignore")
    typed.to_parquet(file, index=False)


def _cell(value: Any) -> Any:
    return json.dumps(value, default=str) if isinstance(value, list | dict) else value


def _inert(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
