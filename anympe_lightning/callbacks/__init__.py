"""Lightning callbacks and loggers that write a run's files and dashboards."""
