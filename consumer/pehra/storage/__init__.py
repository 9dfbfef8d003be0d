"""What is kept on local disk. All of it can be rebuilt from Kafka."""
