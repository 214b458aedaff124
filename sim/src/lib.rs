//! A ServiceNow stand-in for the demo, the tests and the benchmarks.
