"""One payment in each of a registry's formats, written by confluent-kafka's own serializers."""

import json
from datetime import UTC, datetime
from decimal import Decimal

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

TIME = datetime(2026, 10, 19, 20, 44, 9, tzinfo=UTC)
COLUMNS = {"payer": "sender.vpa", "device": "notes.device"}

_PARTY = """name: "party.proto" package: "bank" syntax: "proto3"
message_type { name: "Party" field { name: "vpa" number: 1 type: TYPE_STRING } }"""
_PAYMENT = """name: "payment.proto" package: "bank" syntax: "proto3"
dependency: ["party.proto", "google/protobuf/timestamp.proto", "google/type/money.proto"]
message_type { name: "Refund" }
message_type { name: "Events" nested_type { name: "Payment"
  field { name: "id" number: 1 type: TYPE_STRING }
  field { name: "time" number: 2 type_name: ".google.protobuf.Timestamp" }
  field { name: "sender" number: 3 type_name: ".bank.Party" }
  field { name: "payee" number: 4 type: TYPE_STRING }
  field { name: "amount" number: 5 type_name: ".google.type.Money" }
  field { name: "channel" number: 6 type_name: "Channel" }
  field { name: "notes" number: 7 label: LABEL_REPEATED type_name: "NotesEntry" }
  nested_type { name: "NotesEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING } }
  enum_type { name: "Channel" value { name: "UNSPECIFIED" number: 0 } value { name: "QR" number: 1 } } } }"""


def _protobuf_class():
    pool = descriptor_pool.Default()
    for text in (_PARTY, _PAYMENT):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("bank.Events.Payment"))


def as_plain(id_):
    time = TIME.isoformat()
    more = {"channel": "QR", "notes": {"device": "d1"}}
    return {"id": id_, "time": time, "sender": {"vpa": "a@ok"}, "payee": "b@ybl", "amount": 49.75, **more}


class Serializers:
    """Each method gives the bytes of the payment that `as_plain` does."""

    def __init__(self, url, **config):
        self.client = SchemaRegistryClient({"url": url, **config})
        self._payment = _protobuf_class()

    def avro(self, id_, evolved=False):
        """The later schema has a new field first, and has renamed another."""
        fields = {
            **({"branch": ["null", "string"]} if evolved else {}),
            "id": "string",
            "time": {"type": "long", "logicalType": "timestamp-micros"},
            "sender": {"type": "record", "name": "Party", "fields": [{"name": "vpa", "type": "string"}]},
            "receiver" if evolved else "payee": "string",
            "amount": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
            "channel": ["null", {"type": "enum", "name": "Channel", "symbols": ["INTENT", "QR"]}],
            "notes": {"type": "map", "values": "string"},
        }
        listed = [{"name": n, "type": t, "aliases": ["payee"] * (n == "receiver")} for n, t in fields.items()]
        schema = json.dumps({"type": "record", "name": "Payment", "fields": listed})
        typed = {"time": TIME, "amount": Decimal("49.75"), "receiver": "b@ybl", "branch": "Pune"}
        return self._write(AvroSerializer(self.client, schema), as_plain(id_) | typed)

    def json_schema(self, id_):
        schema = json.dumps(
            {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment", "type": "object"}
        )
        return self._write(JSONSerializer(schema, self.client), as_plain(id_))

    def protobuf(self, id_, currency="INR"):
        amount = {"units": 49, "nanos": 750_000_000, "currency_code": currency}
        message = self._payment(**as_plain(id_) | {"time": TIME, "amount": amount})
        return self._write(ProtobufSerializer(self._payment, self.client), message)

    def _write(self, serializer, value):
        return serializer(value, SerializationContext(type(serializer).__name__, MessageField.VALUE))
