"""The bare loop with exactly once: one Kafka transaction between a payment and its score, and no more."""

import orjson
from confluent_kafka import Consumer, Producer
from floor import constant_score
from plumbing import CONSUMER, PRODUCER, arguments, keep_reporting

_GATHER_S = 0.004


def main():
    options, work = arguments(), {"joined": 0}
    client, scores = {"bootstrap.servers": options.bootstrap}, f"{options.prefix}scores"
    group = {
        "group.id": f"{options.prefix}peer",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
    own = {"transactional.id": f"{options.prefix}echo", "retry.backoff.ms": 2, "linger.ms": 100}
    consumer, producer = Consumer(client | CONSUMER | group), Producer(client | PRODUCER | own)
    consumer.subscribe([f"{options.prefix}transactions"])
    producer.init_transactions()
    keep_reporting(work)
    while True:
        if records := [record for record in consumer.consume(10_000, _GATHER_S) if not record.error()]:
            offsets = consumer.position(consumer.assignment())
            producer.begin_transaction()
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            for record in records:
                payment = orjson.loads(record.value())
                producer.produce(scores, constant_score(payment), payment["id"])
            producer.commit_transaction()
            work["joined"] += len(records)


if __name__ == "__main__":
    main()
