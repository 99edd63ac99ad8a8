"""Reads every record of a dataset, and reports what it holds and what is wrong with it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sparktfr.codec.wire import KIND_NAMES, RecordType
from sparktfr.dataset import inference
from sparktfr.dataset.catalog import Catalog
from sparktfr.dataset.inference import FeatureFilter, Survey
from sparktfr.dataset.options import BadRecordMode, ReadOptions
from sparktfr.dataset.records import Piece, Sieve, read_piece
from sparktfr.errors import TFRecordError, warn
from sparktfr.storage.listing import File
from sparktfr.storage.store import for_each

_NUMBERED = re.compile(r"(.*)-(\d{5})-of-(\d{5})(.*)")


@dataclass
class FileReport:
    survey: Survey = field(default_factory=Survey)
    fault: str | None = None  # that kept the rest of the file from being read


# Runs a function over files, here or on a cluster.
Mapper = Callable[[list[File], Callable[[File], FileReport]], list[FileReport]]


@dataclass(frozen=True)
class Report:
    files: int
    size: int
    survey: Survey
    problems: list[str]


def validate(paths: Sequence[str], options: ReadOptions, mapper: Mapper | None = None) -> Report:
    # Recursive, so that one call covers a job's splits. Lenient, to find every bad record.
    options = replace(options, recursive=True, mode=BadRecordMode.DROPMALFORMED)
    options = replace(options, ignore_corrupt_files=False, ignore_missing_files=False)
    catalog = Catalog(paths, options)
    problems = [discrepancy.text for discrepancy in catalog.discrepancies()]
    if not catalog.manifests:
        catalog.require_files()
    _warn_of_gaps(catalog.files)

    types = {found.content and found.content.record_type for found in catalog.manifests.values()}
    is_opaque = RecordType.BYTE_ARRAY in ({options.record_type} if options.record_type else types)

    def inspect(file: File) -> FileReport:
        return inspect_file(file, options, is_opaque)

    files, total = catalog.files, Survey()
    reports = (mapper or _here)(files, inspect) if files else []
    for file, report in zip(files, reports, strict=True):
        survey, listed = report.survey, catalog.recorded_count(file.location)
        if survey.bad_records:
            problems.append(
                f"{survey.bad_records:,} bad record(s). The first: {survey.first_fault}"
            )
        if report.fault:
            problems.append(report.fault)
        elif listed not in (None, found := survey.records + survey.bad_records):
            problems.append(f"{file.location} has {found} records, but its manifest says {listed}.")
        total.add(survey)
    for key, stats in sorted(total.features.items()):
        if stats.kinds and stats.kinds not in KIND_NAMES:
            problems.append(f"Feature {key.name!r} has conflicting kinds: {total.sightings(key)}.")
    return Report(len(files), sum(file.size for file in files), total, problems)


def inspect_file(file: File, options: ReadOptions, is_opaque: bool) -> FileReport:
    report = FileReport()
    try:
        if is_opaque:
            count_records(file, options, report.survey)
        else:
            wants = FeatureFilter(options.columns)
            inference.survey_piece(Piece(file), options, wants, survey=report.survey)
    except TFRecordError as error:
        report.fault = str(error)
    return report


def count_records(file: File, options: ReadOptions, survey: Survey) -> Survey:
    """Checks both CRCs of every record, and parses none."""
    sieve = Sieve(file, options.mode)
    for frames in read_piece(Piece(file), options):
        good = sieve.check(frames)
        fault = str(sieve.first_fault) if sieve.first_fault else None
        survey.add(Survey(good, frames.size, bad_records=len(frames) - good, first_fault=fault))
    return survey


def _here(files: list[File], inspect: Callable[[File], FileReport]) -> list[FileReport]:
    return for_each(inspect, files, files[0].location)


def _warn_of_gaps(files: Sequence[File]) -> None:
    """Only a warning: people do keep a few shards of a large set."""
    series = defaultdict(set)
    for file in files:
        if name := _NUMBERED.fullmatch(str(file.location)):
            series[name[1], int(name[3]), name[4]].add(name[2])
    for (stem, count, suffix), numbers in series.items():
        if len(numbers) < count:
            warn(f"Found {len(numbers)} of the {count} shards {stem}-*-of-{count:05d}{suffix}.")
