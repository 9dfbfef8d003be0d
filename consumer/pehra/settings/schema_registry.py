"""The schema registry that your producers use, if any."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, SecretStr, model_validator

from pehra.settings.section import Section, setting


class SchemaRegistry(Section):
    url: SecretStr | None = setting(None, "Its address, or several separated by commas.", min_length=1)
    username: str | None = setting(None, "For basic authentication. On Confluent Cloud, the API key.")
    password: SecretStr | None = setting(None, "The password, or the API secret.")
    ca_file: Path | None = setting(None, "The authority that signed its certificate, if not a public one.")
    certificate_file: Path | None = setting(None, "Pehra's own certificate, for mutual TLS.")
    key_file: Path | None = setting(None, "The key of that certificate.")
    client: dict[str, Annotated[SecretStr, BeforeValidator(str)]] = setting(
        {}, "More settings of Confluent's client, such as bearer_auth_token. An underscore stands for a dot."
    )
    scores: Literal["json", "avro"] = setting("json", "The format in which scores are written.")

    @model_validator(mode="after")
    def _avro_has_a_registry(self) -> Self:
        if self.scores == "avro" and not self.url:
            raise ValueError("scores in Avro need the registry's url")
        return self
