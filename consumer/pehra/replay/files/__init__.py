"""Files of payments and labels, as people really save them."""

from pehra.replay.files.formats import parts_of
from pehra.replay.files.labels import LabelFile, labels_from_frame, read_labels
from pehra.replay.files.payment_file import PaymentFile
from pehra.replay.files.payments import payments_from_frame, read_payments
from pehra.replay.files.rejects import Rejects, remove_old_rejects
from pehra.replay.files.writing import write_csv

__all__ = [
    "LabelFile",
    "PaymentFile",
    "Rejects",
    "labels_from_frame",
    "parts_of",
    "payments_from_frame",
    "read_labels",
    "read_payments",
    "remove_old_rejects",
    "write_csv",
]
