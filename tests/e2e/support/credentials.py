"""The keys of the S3 servers that the tests start. Each server's profile is named after it."""

KEYS = {
    "minio": ("minio-test-key", "minio-test-secret-5e1f"),
    "seaweed": ("seaweed-test-key", "seaweed-test-secret-77c0"),
    "garage": ("GK" + "5a" * 12, "c3" * 32),
}


def is_inherited(variable):
    """Nothing of the user's may lead a program to an account, or to a host, of theirs."""
    name = variable.upper()
    return not (name.startswith(("AWS_", "MINIO_", "MC_", "WEED_", "GARAGE_", "RCLONE_"))
                or name.endswith("_PROXY"))


def write_credentials(path):
    """Returns the variables that make a program read them."""
    path.write_text("".join(
        f"[{profile}]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n\n"
        for profile, (key, secret) in KEYS.items()))
    return {"AWS_SHARED_CREDENTIALS_FILE": str(path)}
