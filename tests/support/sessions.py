from contextlib import contextmanager


@contextmanager
def settings(spark, given):
    """Changes the shared session for a while."""
    before = spark.conf.getAll
    for key, value in given.items():
        spark.conf.set(key, str(value))
    try:
        yield
    finally:
        for key in given:
            if key in before:
                spark.conf.set(key, before[key])
            else:
                spark.conf.unset(key)


def ids(frame):
    return sorted(row.id for row in frame.collect())
