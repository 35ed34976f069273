extends: ../flawed/history.yaml
name: history
seed: [{run: git reflog expire --expire=now --all && rm -f .git/ORIG_HEAD && git gc -q --prune=now}]
