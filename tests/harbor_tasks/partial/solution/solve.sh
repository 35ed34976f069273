#!/bin/bash
touch a b c
exit 1
