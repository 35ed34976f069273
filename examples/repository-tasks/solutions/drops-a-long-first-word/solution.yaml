# Keeps only whole words, so a long first word gives an empty slug.
case: long-slugs
expect: {the issue is resolved: pass, nothing else broke: fail}
plan:
  - {write: slugs/__init__.py, from: files/slugs/__init__.py.pinned, mode: 644}
