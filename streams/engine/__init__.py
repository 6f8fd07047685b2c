"""The worker: Faust agents over tables, on a transactional transport."""
