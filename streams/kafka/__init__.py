"""What every user of the cluster shares: clients, topics, the control topic and reading."""
