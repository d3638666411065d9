"""NATS's signed credentials: an operator vouches for an account, and that for a user."""

import base64
import binascii
import json
import secrets
import subprocess
import tempfile

OPERATOR, ACCOUNT, USER, SEED = (ord(letter) - ord("A") << 3 for letter in "OAUS")
ED25519_IN_PKCS8 = bytes.fromhex("302e020100300506032b657004220420")


def as_nkey(raw):
    checksum = binascii.crc_hqx(raw, 0).to_bytes(2, "little")
    return base64.b32encode(raw + checksum).decode().rstrip("=")


def in_base64(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


class Key:
    def __init__(self, role):
        self._secret = secrets.token_bytes(32)
        self.seed = as_nkey(bytes([SEED | role >> 5, (role & 31) << 3]) + self._secret)
        public = self._openssl("pkey", "-inform", "DER", "-pubout", "-outform", "DER", "-in")
        self.public = as_nkey(bytes([role]) + public[-32:])

    def _openssl(self, *words):
        with tempfile.NamedTemporaryFile(buffering=0) as key:
            key.write(ED25519_IN_PKCS8 + self._secret)
            return subprocess.check_output(["openssl", *words, key.name])

    def vouch_for(self, other, kind, **claims):
        text = ".".join(in_base64(json.dumps(part).encode()) for part in [
            {"typ": "JWT", "alg": "ed25519-nkey"},
            {"iss": self.public, "sub": other.public, "name": kind, "iat": 1,
             "nats": {"type": kind, "version": 2, **claims}}])
        with tempfile.NamedTemporaryFile(buffering=0) as signed:
            signed.write(text.encode())
            signature = self._openssl("pkeyutl", "-sign", "-rawin", "-in", signed.name,
                                      "-keyform", "DER", "-inkey")
        return f"{text}.{in_base64(signature)}"


def set_up_operator(creds_file):
    """Writes a user's file, and returns the settings of a server that trusts it."""
    operator, system, account, user = Key(OPERATOR), Key(ACCOUNT), Key(ACCOUNT), Key(USER)
    no_limits = dict.fromkeys(["subs", "data", "payload"], -1)
    creds_file.write_text("".join(
        f"-----BEGIN {title}-----\n{text}\n------END {title}------\n\n" for title, text in [
            ("NATS USER JWT", account.vouch_for(user, "user", **no_limits)),
            ("USER NKEY SEED", user.seed)]))
    limits = {**no_limits, **dict.fromkeys(
        ["conn", "imports", "exports", "disk_storage", "mem_storage", "streams", "consumer"], -1)}
    return {"operator": operator.vouch_for(operator, "operator"), "resolver": "MEMORY",
            "system_account": system.public,
            "resolver_preload": {system.public: operator.vouch_for(system, "account"),
                                 account.public: operator.vouch_for(account, "account",
                                                                    limits=limits)}}
