"""Keeps each payer's and device's payments in the order of their input partition.

Two payments by one payer go through different PAYEE partitions, and the second may come out first. So ROUTE
gives each payment a ticket, and the stage that it is for serves a key's tickets in order.
"""
