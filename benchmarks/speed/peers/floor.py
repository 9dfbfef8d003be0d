"""The floor: parse each payment and write a score, with no features, model, state or transactions."""

import orjson
from plumbing import arguments, batches, keep_reporting


def constant_score(payment):
    return orjson.dumps({"id": payment["id"], "time": payment["time"], "score": 0.5, "action": "allow"})


def main():
    options, work = arguments(), {"joined": 0}
    scores = f"{options.prefix}scores"
    keep_reporting(work)
    for produce, records in batches(options, ["transactions"]):
        for record in records:
            payment = orjson.loads(record.value())
            produce(scores, constant_score(payment), payment["id"])
        work["joined"] += len(records)


if __name__ == "__main__":
    main()
