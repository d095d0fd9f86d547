"""One module a method, all with the signature `options.Solver`."""

# Each method's module, imported on use so that `--help` and the compiled solvers need no torch.
METHODS = {
    "auto": "auto",
    "single_pass": "neural",
    "itself": "neural",
    "itself_per_query": "neural",
}
