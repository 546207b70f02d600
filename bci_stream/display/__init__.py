"""The windows. They draw what a `Driver` reports, and decide nothing."""
