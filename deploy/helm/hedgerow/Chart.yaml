apiVersion: v2
name: hedgerow
description: Workers that combine forecasts as they stream in. Kafka and Redis are yours to provide.
type: application
version: 0.3.0
appVersion: 0.3.0
