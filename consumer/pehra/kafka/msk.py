"""Signing in to Amazon MSK with IAM. The OAuth token is a request that AWS credentials have signed."""

from functools import cache
from typing import Any

from pehra.errors import PehraError


@cache
def iam_config(region: str) -> dict[str, Any]:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise PehraError("kafka.msk_iam_region needs AWS's signer: pip install 'pehra[msk]'") from None

    def token(_: str) -> tuple[str, float]:
        signed, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        return signed, expiry_ms / 1000

    try:
        token("")  # a failure inside librdkafka's callback would show only as a timeout
    except Exception as error:  # the signer has no error type of its own
        raise PehraError(f"Cannot sign in to MSK. Check this process's AWS credentials ({error}).") from None
    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
