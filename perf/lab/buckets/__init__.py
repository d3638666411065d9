"""The works on S3 buckets."""
