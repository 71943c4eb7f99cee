"""The completion logs of network simulators, as a row for each flow."""
