"""Other DICOM nodes, as the settings describe them."""

import ipaddress
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, field_validator, model_validator


def _ae_title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text.strip()):
        raise ValueError("An AE title has 1 to 16 ASCII characters, and no backslash")
    return text.strip()


AeTitle = Annotated[str, AfterValidator(_ae_title)]


class Sender(BaseModel):
    """Written as `TITLE@ADDRESS`, or as `ADDRESS` for any title. The address may be a network."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    ae_title: str = ""
    address: str

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        ae_title, _, address = value.rpartition("@")
        return {"ae_title": ae_title, "address": address}

    @field_validator("ae_title")
    @classmethod
    def _title_or_any(cls, text: str) -> str:
        return text and _ae_title(text)

    @field_validator("address")
    @classmethod
    def _network(cls, text: str) -> str:
        try:
            network = ipaddress.ip_network(text, strict=False)
        except ValueError:
            raise ValueError(
                f"{text!r} is not an IP address such as 10.1.2.3, or a network such as 10.1.2.0/24"
            ) from None
        return str(network[0] if network.num_addresses == 1 else network)

    def covers(self, ae_title: str, address: str) -> bool:
        return self.ae_title in ("", ae_title) and ipaddress.ip_address(address) in ipaddress.ip_network(self.address)

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.address}" if self.ae_title else self.address
