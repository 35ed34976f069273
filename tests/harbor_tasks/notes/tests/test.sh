#!/bin/bash
grep -cx 1 count.txt > /logs/verifier/reward.txt
