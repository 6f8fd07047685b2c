"""SASL, TLS and ACLs on a local Kafka's client listener."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SCRAM = "SCRAM-SHA-512"


@dataclass(frozen=True)
class Security:
    users: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Passwords by user name, for PLAIN and SCRAM-SHA-512. With any, SASL is required."""
    key_and_certificate: Path | None = None
    """A PEM file with a PKCS #8 key and its chain. With it, TLS is required."""
    authorize: bool = False
    """Refuse `users` whatever no ACL allows. Make the ACLs through `direct_brokers`."""

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.users else "") + ("SSL" if self.key_and_certificate else "PLAINTEXT")

    def broker_settings(self) -> dict[str, object]:
        settings: dict[str, object] = {}
        if self.users:
            modules = "org.apache.kafka.common.security"
            users = " ".join(f'user_{name}="{password}"' for name, password in self.users.items())
            settings |= {
                "sasl.enabled.mechanisms": f"PLAIN,{SCRAM}",
                "plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {users};",
                f"{SCRAM.lower()}.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
            }
        if self.key_and_certificate:
            settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": self.key_and_certificate}
        settings = {f"listener.name.client.{name}": value for name, value in settings.items()}
        if self.authorize:
            settings["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
            settings["super.users"] = "User:ANONYMOUS"
        return settings

    def format_options(self) -> list[str]:
        return [f"--add-scram={SCRAM}=[name={name},password={word}]" for name, word in self.users.items()]
