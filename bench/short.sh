#!/bin/sh
# Two hundred pipelines of three processes, each of which does next to nothing.
for lines in $(seq 200); do
	head -n "$lines" "$1" | grep -c import | cat
done
