apiVersion: v2
name: twincommit
description: Replicates PostgreSQL or SQL Server into PostgreSQL or a lake, with a standby for each pipeline
type: application
version: 0.9.1
appVersion: "0.9.1"
kubeVersion: ">=1.27.0-0"
