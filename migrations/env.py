"""Alembic's entry point. The caller passes a connection, in a transaction that it commits."""

from alembic import context

from qa_monitor.store.tables.base import Base

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True
)
context.run_migrations()
