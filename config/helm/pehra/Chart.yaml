apiVersion: v2
name: pehra
description: Fraud scores for UPI payments on your Kafka cluster, from a model that learns from every label
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
