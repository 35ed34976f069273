# Mends the second example of the issue, and still cuts a word in two.
case: long-slugs
expect: {the issue is resolved: fail, nothing else broke: pass}
plan:
  - {write: slugs/__init__.py, from: files/slugs/__init__.py.pinned, mode: 644}
