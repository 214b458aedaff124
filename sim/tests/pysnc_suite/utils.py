"""The one helper that pysnc's tests import. Its source archive leaves this module out."""

from contextlib import contextmanager


@contextmanager
def TempTestRecord(client, table):
    record = client.GlideRecord(table)
    record.initialize()
    record.short_description = "Made for one test"
    record.insert()
    try:
        yield record
    finally:
        record.delete()
