# yaml-language-server: $schema=../../schemas/spec.schema.json
extends: ./task.yaml
name: tau-bench-plans
description: The tasks with a scripted customer, so that their plans run without a key.

agent:
  user:
    say: ["{{ instruction }}", Go on., Go on., Go on.]
