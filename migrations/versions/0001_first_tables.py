"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "protocols",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_protocols")),
        sa.UniqueConstraint("name", name=op.f("uq_protocols_name")),
    )
    op.create_table(
        "scanners",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("maker", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("serial", sa.Text(), nullable=False),
        sa.Column("station", sa.Text(), nullable=False),
        sa.Column("software", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("merged_into_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["merged_into_id"], ["scanners.id"], name=op.f("fk_scanners_merged_into_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scanners")),
        sa.UniqueConstraint("label", name=op.f("uq_scanners_label")),
    )
    op.create_table(
        "series",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("images", sa.Integer(), nullable=False),
        sa.Column("image_digests", sa.LargeBinary(), nullable=False),
        sa.Column("updated", sa.DateTime(), nullable=False),
        sa.Column("originals_gone", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_series")),
        sa.UniqueConstraint("key", name=op.f("uq_series_key")),
    )
    op.create_index(op.f("ix_series_originals_gone"), "series", ["originals_gone"], unique=False)
    op.create_index(op.f("ix_series_status"), "series", ["status"], unique=False)
    op.create_index(op.f("ix_series_study_uid"), "series", ["study_uid"], unique=False)
    op.create_table(
        "protocol_spellings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("protocol_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["protocol_id"], ["protocols.id"], name=op.f("fk_protocol_spellings_protocol_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_protocol_spellings")),
        sa.UniqueConstraint("text", name=op.f("uq_protocol_spellings_text")),
    )
    op.create_index(op.f("ix_protocol_spellings_protocol_id"), "protocol_spellings", ["protocol_id"], unique=False)
    op.create_table(
        "exams",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("scanner_id", sa.Integer(), nullable=False),
        sa.Column("protocol_id", sa.Integer(), nullable=False),
        sa.Column("spelling_id", sa.Integer(), nullable=False),
        sa.Column("software", sa.Text(), nullable=False),
        sa.Column("acquired", sa.DateTime(), nullable=False),
        sa.Column("acquired_is_arrival", sa.Boolean(), nullable=False),
        sa.Column("received", sa.DateTime(), nullable=False),
        sa.Column("is_phantom", sa.Boolean(), nullable=False),
        sa.Column("assessed", sa.Boolean(), nullable=False),
        sa.Column("flags", sa.Integer(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("on_hold", sa.Boolean(), nullable=False),
        sa.Column("kvp", sa.Double(), nullable=True),
        sa.Column("kernel", sa.Text(), nullable=False),
        sa.Column("thickness_mm", sa.Double(), nullable=True),
        sa.Column("ctdi_vol_mgy", sa.Double(), nullable=True),
        sa.Column("noise_hu", sa.Double(), nullable=True),
        sa.Column("water_equivalent_diameter_mm", sa.Double(), nullable=True),
        sa.Column("off_centre_mm", sa.Double(), nullable=True),
        sa.Column("above_isocentre_mm", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["protocol_id"], ["protocols.id"], name=op.f("fk_exams_protocol_id")),
        sa.ForeignKeyConstraint(["scanner_id"], ["scanners.id"], name=op.f("fk_exams_scanner_id")),
        sa.ForeignKeyConstraint(["spelling_id"], ["protocol_spellings.id"], name=op.f("fk_exams_spelling_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_exams")),
        sa.UniqueConstraint("study_uid", "scanner_id", name=op.f("uq_exams_study_uid_scanner_id")),
    )
    op.create_index(op.f("ix_exams_acquired"), "exams", ["acquired"], unique=False)
    op.create_index(op.f("ix_exams_scanner_id_acquired"), "exams", ["scanner_id", "acquired"], unique=False)
    op.create_index(op.f("ix_exams_spelling_id"), "exams", ["spelling_id"], unique=False)
    op.create_table(
        "not_assessed",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("series_id", sa.Integer(), nullable=False),
        sa.Column("exam_id", sa.Integer(), nullable=True),
        sa.Column("files", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["exam_id"], ["exams.id"], name=op.f("fk_not_assessed_exam_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["series_id"], ["series.id"], name=op.f("fk_not_assessed_series_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_not_assessed")),
    )
    op.create_index(op.f("ix_not_assessed_exam_id"), "not_assessed", ["exam_id"], unique=False)
    op.create_index(op.f("ix_not_assessed_series_id"), "not_assessed", ["series_id"], unique=False)
    op.create_table(
        "stacks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("series_id", sa.Integer(), nullable=False),
        sa.Column("exam_id", sa.Integer(), nullable=False),
        sa.Column("spelling_id", sa.Integer(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("acquired", sa.DateTime(), nullable=False),
        sa.Column("acquired_is_arrival", sa.Boolean(), nullable=False),
        sa.Column("acquisition_number", sa.Integer(), nullable=True),
        sa.Column("slices", sa.Integer(), nullable=False),
        sa.Column("first_location_mm", sa.Double(), nullable=False),
        sa.Column("last_location_mm", sa.Double(), nullable=False),
        sa.Column("field_mm", sa.Double(), nullable=False),
        sa.Column("collimation_mm", sa.Double(), nullable=True),
        sa.Column("kev", sa.Double(), nullable=True),
        sa.Column("derived", sa.Boolean(), nullable=False),
        sa.Column("lossy", sa.Boolean(), nullable=False),
        sa.Column("is_phantom", sa.Boolean(), nullable=False),
        sa.Column("water_hu", sa.Double(), nullable=True),
        sa.Column("counted", sa.Boolean(), nullable=False),
        sa.Column("ring_profile", sa.LargeBinary(), nullable=True),
        sa.Column("review_images_from", sa.DateTime(), nullable=True),
        sa.Column("kvp", sa.Double(), nullable=True),
        sa.Column("kernel", sa.Text(), nullable=False),
        sa.Column("thickness_mm", sa.Double(), nullable=True),
        sa.Column("ctdi_vol_mgy", sa.Double(), nullable=True),
        sa.Column("noise_hu", sa.Double(), nullable=True),
        sa.Column("water_equivalent_diameter_mm", sa.Double(), nullable=True),
        sa.Column("off_centre_mm", sa.Double(), nullable=True),
        sa.Column("above_isocentre_mm", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["exam_id"], ["exams.id"], name=op.f("fk_stacks_exam_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_stacks_series_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["spelling_id"], ["protocol_spellings.id"], name=op.f("fk_stacks_spelling_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_stacks")),
        sa.UniqueConstraint("key", name=op.f("uq_stacks_key")),
    )
    op.create_index(op.f("ix_stacks_exam_id"), "stacks", ["exam_id"], unique=False)
    op.create_index(op.f("ix_stacks_review_images_from"), "stacks", ["review_images_from"], unique=False)
    op.create_index(op.f("ix_stacks_series_id"), "stacks", ["series_id"], unique=False)
    op.create_table(
        "results",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("stack_id", sa.Integer(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("counts", sa.Boolean(), nullable=False),
        sa.Column("analysed", sa.DateTime(), nullable=False),
        sa.Column("flags", sa.Integer(), nullable=False),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["stack_id"], ["stacks.id"], name=op.f("fk_results_stack_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_results")),
        sa.UniqueConstraint("stack_id", "model_version", name=op.f("uq_results_stack_id_model_version")),
    )
