"""Makes each payment reach each hop once, and in the order of its input partition.

`resends.py` drops the rows that the previous hop sends a second time after a crash.

Two payments by one payer go through different PAYEE partitions, and the second may come out first. So ROUTE
gives each payment a ticket (`tickets.py`), and the stage that it is for serves a key's tickets in order
(`waiting_room.py`).
"""
