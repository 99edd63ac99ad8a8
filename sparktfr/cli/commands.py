"""The commands that need no JVM."""

import copy
import json
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sparktfr.cli import render
from sparktfr.codec.engine import warn_if_slow
from sparktfr.dataset import schema as schemas
from sparktfr.dataset.catalog import Catalog
from sparktfr.dataset.index import write_indexes
from sparktfr.dataset.inference import Survey
from sparktfr.dataset.options import ReadOptions
from sparktfr.dataset.reader import Reader
from sparktfr.dataset.records import Piece
from sparktfr.dataset.scan import plan_scan
from sparktfr.dataset.spec import spec_of
from sparktfr.errors import MissingFileError, UsageError, printable
from sparktfr.etl import validate
from sparktfr.etl.layout import pairs
from sparktfr.storage import commit
from sparktfr.storage.committed import Committed
from sparktfr.storage.store import for_each

_HEAD_SAMPLE = "16m"


def run(arguments: Namespace) -> int:
    given = read_options(arguments)
    if arguments.command == "head" and "inferbytes" not in map(str.lower, given):
        given["inferBytes"] = _HEAD_SAMPLE
    options = ReadOptions.parse(given)
    if arguments.command == "recover":
        _recover(arguments.path, options)
        return 0
    warn_if_slow()
    if arguments.command == "validate":
        return report(validate.validate(arguments.paths, options), arguments.json)
    action = {"head": _head, "schema": _schema, "count": _count, "spec": _spec, "index": _index}
    action[arguments.command](Catalog(arguments.paths, options), arguments)
    return 0


def read_options(arguments: Namespace) -> dict[str, str]:
    flags = {"recordType": "record_type", "columns": "columns"}
    given = {key: getattr(arguments, flag, None) for key, flag in flags.items()}
    options = dict(pairs("--option", arguments.option))
    return options | {key: value for key, value in given.items() if value is not None}


def report(found: validate.Report, as_json: bool) -> int:
    print(render.report_json(found) if as_json else render.report_text(found))
    return 1 if found.problems else 0


def _head(catalog: Catalog, arguments: Namespace) -> None:
    if arguments.rows < 0:
        raise UsageError("-n takes a whole number from 0 up.")
    for number, row in enumerate(islice(_rows(catalog), arguments.rows)):
        print(render.row_json(row) if arguments.json else render.row_text(number, row))


def _rows(catalog: Catalog) -> Iterator[dict[str, Any]]:
    """A file at a time, so that only those which are shown are sampled."""
    _ = catalog.content
    for files in [[file] for file in catalog.files] or [[]]:
        one = copy.copy(catalog)
        one.files = files
        for batch in Reader(plan_scan(one, None), "UTC").read(map(Piece, files)):
            for row in range(batch.num_rows):
                yield {
                    name: render.plain(column[row])
                    for name, column in zip(batch.schema.names, batch.columns, strict=True)
                }


def _schema(catalog: Catalog, arguments: Namespace) -> None:
    schema = plan_scan(catalog, None).schema
    if arguments.json:
        print(json.dumps(schemas.to_spark(schema), indent=1))
        return
    for field in schema:
        print(printable(f"{field.name}: {schemas.type_name(field.type)}"))


def _count(catalog: Catalog, arguments: Namespace) -> None:
    if (records := catalog.records) is None:
        files, options = catalog.require_files(), catalog.options
        surveys = for_each(
            lambda file: validate.count_records(file, options, Survey()), files, files[0].location
        )
        records = sum(survey.records for survey in surveys)
    print(records)


def _spec(catalog: Catalog, arguments: Namespace) -> None:
    print(spec_of(catalog, arguments.label).source())


def _index(catalog: Catalog, arguments: Namespace) -> None:
    for place in write_indexes(catalog):
        print(printable(str(place)))


def _recover(path: str, options: ReadOptions) -> None:
    store, place = options.store, options.store.locate(path)
    done = commit.recover(store, place)
    if not done:  # a partition or a split is committed from above, and this names where
        Committed(store, [], [place], "recover a part of")
    if not done and not store.stat(place):
        raise MissingFileError(f"The path {place} does not exist.")
    print("\n".join(map(printable, done)) or "Nothing to recover.")
