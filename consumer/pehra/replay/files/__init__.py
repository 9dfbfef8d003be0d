"""Files of payments and labels, as people really save them."""

from pehra.replay.files.labels import LabelFile, labels_from_frame, read_labels
from pehra.replay.files.payment_file import PaymentFile
from pehra.replay.files.payments import payments_from_frame, read_payments
from pehra.replay.files.rejects import Rejects
from pehra.replay.files.writing import write_csv

__all__ = [
    "LabelFile",
    "PaymentFile",
    "Rejects",
    "labels_from_frame",
    "payments_from_frame",
    "read_labels",
    "read_payments",
    "write_csv",
]
