extends: ../specs/items.yaml
name: items-reuse

sandboxes:
  env:
    reset:
      - run: rm -f items.json
