#!/bin/bash
echo milk > notes.txt
