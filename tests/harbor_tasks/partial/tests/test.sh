#!/bin/bash
found=0
for name in $WANTED; do test -e "/srv/$name" && found=$((found + 1)); done
echo "{\"reward\": $((found * 25))e-2}" > /logs/verifier/reward.json
echo 1 > /logs/verifier/reward.txt  # loses to reward.json
no-such-program  # neither this nor the exit code matters
